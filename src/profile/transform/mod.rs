//! The steps that turn one profile into another. All of them change the tree through [`regroup`].

pub mod finish;
pub mod merge;
pub mod nest;
pub mod regroup;
pub mod unnest;
