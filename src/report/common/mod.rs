//! What several reports share. Each other module of `report` is the work of one subcommand.

pub mod code;
pub mod kind;
pub mod listing;
pub mod names;
