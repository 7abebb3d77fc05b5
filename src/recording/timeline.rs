//! Every process's address space over time.

use std::ops::Bound::{Excluded, Unbounded};
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rpds::RedBlackTreeMapSync;

use super::address_space::{Effect, Mappings};
use super::mapped_object::{KERNEL_NAME, is_module};
use super::{AddressSpace, BuildId, Mapping, Object, ObjectKind};

/// A record that bears on address spaces.
#[derive(Clone, Debug)]
pub(super) enum Change {
    Map(MapRecord),
    Fork {
        parent: u32,
        child: u32,
    },
    /// The process starts afresh, with no mappings.
    Exec {
        pid: u32,
    },
    Thread {
        pid: u32,
        tid: u32,
    },
    /// The process runs on this CPU from now on.
    Switch {
        cpu: u32,
        pid: u32,
    },
}

#[derive(Clone, Debug)]
pub(super) struct MapRecord {
    /// `None` for the kernel and its modules.
    pub pid: Option<u32>,
    pub start: u64,
    pub length: u64,
    pub file_offset: u64,
    pub name: Vec<u8>,
    pub inode: u64,
    pub build_id: Option<BuildId>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Kernel,
    /// The mappings of all processes combined, for samples that do not say which process they are from.
    AnyProcess,
    Task(u32),
    Cpu(u32),
}

#[derive(Clone)]
enum Version {
    Mappings(Mappings),
    /// The process that a thread belongs to, or that a CPU runs.
    ThreadOf(u32),
}

/// Every version of each address space, keyed by its owner and the time from which it holds. A clone is a cheap
/// snapshot, so each chunk gets one.
#[derive(Clone, Default)]
pub(super) struct Timeline {
    versions: RedBlackTreeMapSync<(Owner, u64), Version>,
}

impl Timeline {
    pub fn size(&self) -> usize {
        self.versions.size()
    }

    fn version_at(&self, owner: Owner, time: u64) -> Option<(u64, &Version)> {
        let (&(_, since), version) = self.versions.range((owner, 0)..=(owner, time)).next_back()?;
        Some((since, version))
    }

    /// Like `version_at`, and narrows `span` to the times that have the same answer.
    fn version_during(&self, owner: Owner, time: u64, span: &mut RangeInclusive<u64>) -> Option<&Version> {
        let found = self.version_at(owner, time);
        let next = self.versions.range((Excluded((owner, time)), Unbounded)).next().filter(|(key, _)| key.0 == owner);
        let first = found.map_or(0, |(since, _)| since);
        let last = next.map_or(u64::MAX, |(key, _)| key.1 - 1);
        *span = first.max(*span.start())..=last.min(*span.end());
        found.map(|(_, version)| version)
    }

    fn layout_during(&self, owner: Owner, time: u64, span: &mut RangeInclusive<u64>) -> Option<Mappings> {
        match self.version_during(owner, time, span)? {
            Version::Mappings(layout) if !layout.is_empty() => Some(layout.clone()),
            _ => None,
        }
    }

    fn view(&self, task: Option<u32>, time: u64) -> View {
        let mut span = 0..=u64::MAX;
        let pid = task.map(|task| match self.version_during(Owner::Task(task), time, &mut span) {
            Some(&Version::ThreadOf(pid)) => pid,
            _ => task,
        });
        let own = pid.and_then(|pid| self.layout_during(Owner::Task(pid), time, &mut span));
        let is_overlay = own.is_none();
        let process = own.or_else(|| self.layout_during(Owner::AnyProcess, time, &mut span)).unwrap_or_default();
        let kernel = self.layout_during(Owner::Kernel, time, &mut span).unwrap_or_default();
        View { pid, space: AddressSpace { process, kernel, is_overlay }, span }
    }
}

/// What a task sees for a span of time.
pub(super) struct View {
    pub pid: Option<u32>,
    pub space: AddressSpace,
    span: RangeInclusive<u64>,
}

impl View {
    pub fn has_process(&self) -> bool {
        !self.space.process.is_empty()
    }
}

/// Looks up samples in a timeline, remembering each task's latest answer.
pub(super) struct Viewer<'a> {
    timeline: &'a Timeline,
    views: HashMap<Option<u32>, View>,
    /// The latest answer about a CPU: the CPU, the times that it holds for, and the process.
    running: Option<(u32, RangeInclusive<u64>, Option<u32>)>,
}

impl<'a> Viewer<'a> {
    pub fn new(timeline: &'a Timeline) -> Self {
        Self { timeline, views: HashMap::default(), running: None }
    }

    #[inline]
    pub fn process_on(&mut self, cpu: u32, time: u64) -> Option<u32> {
        if let Some((known, span, pid)) = &self.running
            && *known == cpu
            && span.contains(&time)
        {
            return *pid;
        }
        let mut span = 0..=u64::MAX;
        let pid = match self.timeline.version_during(Owner::Cpu(cpu), time, &mut span) {
            Some(&Version::ThreadOf(pid)) => Some(pid),
            _ => None,
        };
        self.running = Some((cpu, span, pid));
        pid
    }

    #[inline]
    pub fn view(&mut self, task: Option<u32>, time: u64) -> &View {
        let view = self.views.entry(task).or_insert_with(|| self.timeline.view(task, time));
        if !view.span.contains(&time) {
            *view = self.timeline.view(task, time);
        }
        view
    }
}

/// Whose mappings stand in for a sample that has no process, or whose process has no mappings.
#[derive(Clone, Copy, Default)]
pub(super) enum Fallback {
    #[default]
    Nobody,
    Everybody,
    Process(u32),
}

impl Fallback {
    pub fn to(pid: Option<u32>) -> Self {
        pid.map_or(Self::Everybody, Self::Process)
    }

    fn includes(self, pid: u32) -> bool {
        matches!(self, Self::Everybody) || matches!(self, Self::Process(only) if only == pid)
    }
}

#[derive(Default)]
pub(super) struct TimelineBuilder {
    pub timeline: Timeline,
    pub fallback: Fallback,
    /// By mapping name. `None` where the recording gives one name several ids.
    build_ids: HashMap<Vec<u8>, Option<BuildId>>,
    objects: HashSet<Arc<Object>>,
    last_revision: u32,
}

impl TimelineBuilder {
    pub fn new(fallback: Fallback) -> Self {
        Self { fallback, ..Self::default() }
    }

    /// Gives a build id to the mappings of `name` that are applied from now on. Returns whether that changed anything.
    pub fn add_build_id(&mut self, name: &[u8], in_kernel: bool, id: BuildId) -> bool {
        let name = mapped_name(name, in_kernel);
        let known = self.build_ids.get(name).copied();
        let merged = known.is_none_or(|known| known == Some(id)).then_some(id);
        self.build_ids.insert(name.to_vec(), merged);
        known != Some(merged)
    }

    /// Gives an id to the mappings of `name` that were applied without one.
    pub fn identify_mapped(&mut self, name: &[u8], in_kernel: bool, id: BuildId) {
        let path = Object::new(mapped_name(name, in_kernel), in_kernel, None, 0).path;
        let unidentified = self.objects.iter().filter(|object| object.build_id.is_none() && object.path == path);
        for old in unidentified.cloned().collect::<Vec<_>>() {
            let new = self.intern(Object { build_id: Some(id), ..Object::clone(&old) });
            for (&(owner, since), version) in &self.timeline.versions.clone() {
                if let Version::Mappings(layout) = version
                    && let Some(layout) = layout.with_object_replaced(&old, &new)
                {
                    self.revise(owner, since, layout);
                }
            }
        }
    }

    /// Drops the versions that were replaced before `horizon`, and those of processes up to when they `ended`.
    pub fn forget_before(&mut self, horizon: u64, ended: &HashMap<u32, u64>) {
        let all = self.timeline.versions.clone();
        let mut keys = all.keys().peekable();
        while let Some(key @ &(owner, since)) = keys.next() {
            let is_replaced = keys.peek().is_some_and(|next| next.0 == owner && next.1 <= horizon);
            if is_replaced || matches!(owner, Owner::Task(pid) if ended.get(&pid).is_some_and(|&end| since <= end)) {
                self.timeline.versions.remove_mut(key);
            }
        }
    }

    /// Changes must come in time order.
    pub fn apply(&mut self, time: u64, change: &Change) {
        match *change {
            Change::Map(ref record) => self.map(time, record),
            Change::Fork { parent, child } => {
                let (_, inherited) = self.current(Owner::Task(parent)).unwrap_or_default();
                self.set(Owner::Task(child), time, Version::Mappings(inherited));
            }
            Change::Exec { pid } => self.set(Owner::Task(pid), time, Version::Mappings(Mappings::default())),
            Change::Thread { pid, tid } => self.set(Owner::Task(tid), time, Version::ThreadOf(pid)),
            Change::Switch { cpu, pid } => self.set(Owner::Cpu(cpu), time, Version::ThreadOf(pid)),
        }
    }

    fn map(&mut self, time: u64, record: &MapRecord) {
        let mut mapping = Mapping {
            start: record.start,
            end: record.start.saturating_add(record.length),
            file_offset: record.file_offset,
            since: time,
            object: self.object(record),
        };
        // perf 3.x starts the kernel's mapping near address 0.
        let is_kernel = matches!(mapping.object.kind, ObjectKind::Kernel { .. });
        if is_kernel && (mapping.start..mapping.end).contains(&mapping.file_offset) {
            mapping.start = mapping.file_offset;
        }
        if mapping.start == mapping.end {
            return;
        }
        if let Some(pid) = record.pid.filter(|&pid| self.fallback.includes(pid)) {
            // After `exec`, the first mapping is a program. A process whose first mapping is something else was forked,
            // so it inherits the combined mappings that its samples have used so far.
            let is_new = self.timeline.version_at(Owner::Task(pid), u64::MAX).is_none();
            if is_new
                && !mapping.object.is_program()
                && let Some((_, inherited)) = self.current(Owner::AnyProcess)
            {
                self.set(Owner::Task(pid), time, Version::Mappings(inherited));
            }
            self.map_into(Owner::AnyProcess, mapping.clone());
        }
        self.map_into(record.pid.map_or(Owner::Kernel, Owner::Task), mapping);
    }

    fn map_into(&mut self, owner: Owner, mapping: Mapping) {
        let time = mapping.since;
        let (since, mut layout) = self.current(owner).unwrap_or_else(|| (time, Mappings::default()));
        let since = match layout.map(mapping) {
            Effect::Unchanged => return,
            Effect::Added => since,
            Effect::Displaced => time,
        };
        self.revise(owner, since, layout);
    }

    fn revise(&mut self, owner: Owner, since: u64, mut layout: Mappings) {
        self.last_revision += 1;
        layout.revision = self.last_revision;
        self.set(owner, since, Version::Mappings(layout));
    }

    fn object(&mut self, record: &MapRecord) -> Arc<Object> {
        let listed_name = if record.name.starts_with(KERNEL_NAME) { KERNEL_NAME } else { &record.name };
        let build_id = record.build_id.or_else(|| *self.build_ids.get(listed_name)?);
        self.intern(Object::new(&record.name, record.pid.is_none(), build_id, record.inode))
    }

    fn intern(&mut self, object: Object) -> Arc<Object> {
        self.objects.get(&object).cloned().unwrap_or_else(|| {
            let object = Arc::new(object);
            self.objects.insert(object.clone());
            object
        })
    }

    fn current(&self, owner: Owner) -> Option<(u64, Mappings)> {
        match self.timeline.version_at(owner, u64::MAX)? {
            (since, Version::Mappings(layout)) => Some((since, layout.clone())),
            (_, Version::ThreadOf(_)) => None,
        }
    }

    fn set(&mut self, owner: Owner, since: u64, version: Version) {
        self.timeline.versions.insert_mut((owner, since), version);
    }
}

/// perf lists the kernel's build id under the path of its vmlinux if it has found one.
fn mapped_name(listed: &[u8], in_kernel: bool) -> &[u8] {
    if in_kernel && !is_module(listed) { KERNEL_NAME } else { listed }
}
