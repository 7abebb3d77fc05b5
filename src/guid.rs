//! The hash by which probes and profiles refer to a function.

use md5::{Digest, Md5};

/// LLVM's hash of a name: the first eight bytes of its MD5.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guid(pub u64);

impl Guid {
    pub fn of(name: &[u8]) -> Self {
        let digest: [u8; 16] = Md5::digest(name).into();
        Self(u128::from_le_bytes(digest) as u64)
    }
}
