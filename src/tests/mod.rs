//! Tests that reach into several stages, or into one with the fixtures of `tests/support`.

use crate::support;

mod block_map;
mod control_flow;
mod cycles;
mod debug_info;
mod dwarf_stacks;
mod inline_stacks;
mod jobs;
mod layers;
mod profiles;
mod recording;
