//! Building, recording and running, for the tests in `tests/cli` and `src/tests`.

pub mod builder;
mod case;
mod code;
mod container;
mod perf_data;
mod profile;
mod recording;
pub mod spe_builder;

pub use case::Case;
pub use code::{Code, build_id};
pub use profile::{Aspect, Profile};
pub use recording::{Event, KERNEL_FRAMES, Mapping, Record, Recording, Sample};

pub const BY_LINE: &str = "$CC $LINE calls.c -o app";
pub const BY_PROBE: &str = "$CC $PROBE calls.c -o app";

pub const FLAT: &str = "--ignore-stack-samples";
/// The contexts as sampled: not pre-inlined, merged or nested.
pub const RAW: &str = "--csspgo-preinliner=0 --csprof-merge-cold-context=0 --gen-cs-nested-profile=0";

/// A table of tests: each row is a test's name and the arguments of `$check`.
#[macro_export]
macro_rules! cases {
    ($check:ident: $($name:ident($($argument:expr),* $(,)?);)+) => {
        $(#[test] fn $name() { $check($($argument),*) })+
    };
}
