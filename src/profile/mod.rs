//! The sample profile: its model, the steps that reshape it, and its file formats.

mod model;
mod names;

pub use model::{Attributes, Body, Entry, Frame, Header, Item, Layout, Location, Profile, Traits, settle};
pub use names::{Guid, NameId, Names};
