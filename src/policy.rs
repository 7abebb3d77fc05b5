//! How the pre-inliner decides: the policies that come with profgen, and the [`Policy`] trait for your own.
//!
//! Put one in [`Job::preinliner`](crate::job::Job::preinliner) with [`Options::new`].

pub use crate::preinline::{
    Benefit, Candidate, Growth, Host, Llvm, Nested, NoInlining, Options, Policy, Priority, Program, Reason, Replay,
    Statistics, Verdict,
};
