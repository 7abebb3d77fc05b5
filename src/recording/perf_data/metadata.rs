//! What a recording says about itself: in a file's header and feature sections, or in a pipe's own records.

use std::sync::Arc;

use super::attribute::Events;
use super::fields::{Fields, until_nul, word};
use super::records::{Origin, Record};
use crate::recording::BuildId;

const FEATURE_BUILD_ID: u64 = 2;
const FEATURE_ARCHITECTURE: u64 = 6;
const FEATURE_EVENT_NAMES: u64 = 12;
const FEATURE_GROUPS: u64 = 17;
pub(super) const FEATURE_DIRECTORY: u64 = 24;
pub(super) const USED_FEATURES: [u64; 5] =
    [FEATURE_BUILD_ID, FEATURE_ARCHITECTURE, FEATURE_EVENT_NAMES, FEATURE_GROUPS, FEATURE_DIRECTORY];

#[derive(Clone, Default)]
pub(super) struct Metadata {
    pub events: Arc<Events>,
    pub architecture: Option<String>,
    pub build_ids: Vec<ListedBuildId>,
    pub directory_version: Option<u64>,
}

impl Metadata {
    /// A damaged section gives what it has up to the damage: samples can be read without it.
    pub fn add_feature(&mut self, feature: u64, mut section: &[u8]) {
        match feature {
            FEATURE_BUILD_ID => {
                while let Ok(record) = Record::at_start_of(section) {
                    self.build_ids.extend(ListedBuildId::parse(&record));
                    section = &section[record.size()..];
                }
            }
            FEATURE_ARCHITECTURE => self.architecture = Fields(section).string().filter(|name| !name.is_empty()),
            FEATURE_EVENT_NAMES => drop(self.name_events(Fields(section))),
            FEATURE_GROUPS => drop(self.group_events(Fields(section))),
            FEATURE_DIRECTORY => self.directory_version = word(section, 0),
            _ => {}
        }
    }

    fn name_events(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let (count, attribute_size) = (fields.u32()?, fields.u32()?);
        let events = Arc::make_mut(&mut self.events);
        for position in 0..count as usize {
            fields.bytes(attribute_size.into())?;
            let id_count = fields.u32()?;
            let name = fields.string()?;
            let first_id = Fields(fields.bytes(u64::from(id_count) * 8)?).u64();
            events.rename(first_id.and_then(|id| events.index_of(id)).unwrap_or(position), name);
        }
        Some(())
    }

    /// A group's members follow its leader in the list of events, and the number of members includes the leader.
    fn group_events(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let events = Arc::make_mut(&mut self.events);
        for _ in 0..events.all().len().min(fields.u32()? as usize) {
            let (_name, leader, count) = (fields.string()?, fields.u32()? as usize, fields.u32()? as usize);
            events.group(leader..leader.saturating_add(count));
        }
        Some(())
    }

    /// Reads an `EVENT_UPDATE` record, of which only names matter.
    pub fn update_event(&mut self, mut fields: Fields<'_>) -> Option<()> {
        const NAME: u64 = 2;
        if fields.u64()? == NAME {
            let index = self.events.index_of(fields.u64()?)?;
            Arc::make_mut(&mut self.events).rename(index, String::from_utf8_lossy(until_nul(fields.0)).into_owned());
        }
        Some(())
    }
}

#[derive(Clone)]
pub(super) struct ListedBuildId {
    pub name: Vec<u8>,
    pub in_kernel: bool,
    pub id: BuildId,
}

impl ListedBuildId {
    pub fn parse(record: &Record<'_>) -> Option<Self> {
        const MISC_HAS_LENGTH: u16 = 1 << 15;
        let mut fields = Fields(record.body);
        let _pid = fields.u32()?;
        let padded = fields.bytes(24)?;
        let length = if record.misc & MISC_HAS_LENGTH != 0 { padded[BuildId::MAX_LENGTH].into() } else { padded.len() };
        let id = BuildId::new(&padded[..length.min(padded.len())])?;
        let origin = record.origin();
        (origin != Origin::Guest).then(|| Self {
            name: until_nul(fields.0).to_vec(),
            in_kernel: origin == Origin::Kernel,
            id,
        })
    }
}
