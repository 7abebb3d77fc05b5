//! The most often that one instruction can have run, according to a profile.

use crate::binary::CodeAddress;
use crate::profile::Location;

#[derive(Clone, Copy)]
pub struct Bound {
    pub address: CodeAddress,
    pub count: u64,
    /// Other copies of the code add to the count, so this one's may be far lower.
    pub is_shared: bool,
    /// Its scope and location, which it may share with other instructions of its function.
    pub record: (u32, Location),
}
