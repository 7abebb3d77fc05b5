//! A recording as plain data that a test can edit. A record's time is its place in the list.

pub const KERNEL_FRAMES: u64 = -128i64 as u64;
const USER_FRAMES: u64 = -512i64 as u64;

#[derive(Clone)]
pub struct Recording {
    pub arch: String,
    pub events: Vec<Event>,
    pub records: Vec<Record>,
    /// Paths and their build ids.
    pub build_ids: Vec<(String, Vec<u8>)>,
}

#[derive(Clone)]
pub struct Event {
    pub name: &'static str,
    pub kind: u32,
    pub config: u64,
    pub period: u64,
    pub has_stacks: bool,
    /// `branch_sample_type`, or 0 for samples without branches.
    pub branch_filter: u64,
}

#[derive(Clone)]
pub enum Record {
    Exec { pid: u32 },
    Fork { pid: u32, parent: u32 },
    Exit { pid: u32 },
    Lost { samples: u64 },
    Map(Mapping),
    Sample(Sample),
}

#[derive(Clone)]
pub struct Mapping {
    /// `u32::MAX` for the kernel and its modules.
    pub pid: u32,
    pub start: u64,
    pub length: u64,
    pub offset: u64,
    pub executable: bool,
    pub path: String,
    /// As `perf record --buildid-mmap` writes it.
    pub build_id: Option<Vec<u8>>,
}

#[derive(Clone)]
pub struct Sample {
    /// An index into the recording's events.
    pub event: usize,
    pub pid: u32,
    pub ip: u64,
    /// Leaf first, after a marker such as `USER_FRAMES`.
    pub stack: Vec<u64>,
    /// Source and target, newest first.
    pub branches: Vec<(u64, u64)>,
}

impl Event {
    pub fn timer() -> Event {
        Event { name: "cpu-clock", kind: 1, config: 0, period: 100_000, has_stacks: true, branch_filter: 0 }
    }
}

impl Recording {
    pub fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.records.iter().filter_map(|record| if let Record::Sample(sample) = record { Some(sample) } else { None })
    }

    pub fn sample_count(&self) -> usize {
        self.samples().count()
    }

    pub fn pid(&self) -> u32 {
        self.samples().next().unwrap().pid
    }

    pub fn mapping(&self, file_name: &str) -> Mapping {
        let named = |record: &Record| match record {
            Record::Map(mapping) if mapping.path.ends_with(&format!("/{file_name}")) => Some(mapping.clone()),
            _ => None,
        };
        self.records.iter().find_map(named).unwrap()
    }

    pub fn edit_samples(&self, mut edit: impl FnMut(&mut Sample)) -> Recording {
        self.edit(|record| {
            if let Record::Sample(sample) = record {
                edit(sample);
            }
        })
    }

    pub fn edit_mappings(&self, mut edit: impl FnMut(&mut Mapping)) -> Recording {
        self.edit(|record| {
            if let Record::Map(mapping) = record {
                edit(mapping);
            }
        })
    }

    pub fn filtered(&self, mut keep: impl FnMut(&Sample) -> bool) -> Recording {
        let mut copy = self.clone();
        copy.records.retain(|record| if let Record::Sample(sample) = record { keep(sample) } else { true });
        copy
    }

    /// The samples in consecutive parts, each with all the other records.
    pub fn split<const PARTS: usize>(&self) -> [Recording; PARTS] {
        let size = self.sample_count().div_ceil(PARTS);
        std::array::from_fn(|part| {
            let mut indices = 0..;
            self.filtered(|_| indices.next().unwrap() / size == part)
        })
    }

    pub fn only_samples(&self) -> Recording {
        Recording { records: self.samples().cloned().map(Record::Sample).collect(), ..self.clone() }
    }

    pub fn without_samples(&self) -> Recording {
        self.filtered(|_| false)
    }

    pub fn without_stacks(&self) -> Recording {
        let mut copy = self.clone();
        copy.events.iter_mut().for_each(|event| event.has_stacks = false);
        copy
    }

    pub fn without_build_ids(&self) -> Recording {
        Recording { build_ids: Vec::new(), ..self.clone() }
    }

    /// This recording's records, then `later`'s.
    pub fn then(&self, later: &Recording) -> Recording {
        self.with(later.records.iter().cloned())
    }

    pub fn with(&self, records: impl IntoIterator<Item = Record>) -> Recording {
        let mut copy = self.clone();
        copy.records.extend(records);
        copy
    }

    /// The same run as another process.
    pub fn as_process(&self, new_pid: u32) -> Recording {
        self.edit(|record| match record {
            Record::Exec { pid } | Record::Map(Mapping { pid, .. }) | Record::Sample(Sample { pid, .. }) => {
                *pid = new_pid
            }
            _ => {}
        })
    }

    /// The same run with everything loaded `distance` higher.
    pub fn moved(&self, distance: u64) -> Recording {
        let shift = |address: &mut u64| *address = address.wrapping_add(distance);
        self.edit_mappings(|mapping| shift(&mut mapping.start)).edit_samples(|sample| {
            shift(&mut sample.ip);
            sample.stack.iter_mut().filter(|frame| **frame < USER_FRAMES).for_each(shift);
            sample.branches.iter_mut().flat_map(|(from, to)| [from, to]).for_each(shift);
        })
    }

    /// The same run with `app` under another path.
    pub fn renamed(&self, path: &str) -> Recording {
        let rename = |old: &mut String| {
            if old == "/opt/app" {
                *old = path.to_owned();
            }
        };
        let mut copy = self.edit_mappings(|mapping| rename(&mut mapping.path));
        copy.build_ids.iter_mut().for_each(|(path, _)| rename(path));
        copy
    }

    fn edit(&self, edit: impl FnMut(&mut Record)) -> Recording {
        let mut copy = self.clone();
        copy.records.iter_mut().for_each(edit);
        copy
    }
}
