//! This process's size and its limit, as Linux gives them.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use super::trend::Trend;
use crate::ledger::{Climb, ProcessMemory, Timestamp};

/// The number that follows `label` in `text`, if one does.
fn number_after(text: &str, label: &str) -> Option<u64> {
    text.split_once(label)?.1.split_whitespace().next()?.parse().ok()
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::recorder) struct Size {
    pub resident: u64,
    pub address_space: u64,
    /// The part of that which is private and writable.
    pub data: u64,
}

impl Size {
    /// `None` where the system does not say.
    pub fn read() -> Option<Self> {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let bytes = |label| Some(number_after(&status, label)? << 10);
        Some(Self {
            resident: bytes("VmRSS:")?,
            address_space: bytes("VmSize:")?,
            data: bytes("VmData:")?,
        })
    }
}

/// A limit in bytes, by what it counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limit {
    Resident(u64),
    AddressSpace(u64),
    Data(u64),
}

impl Limit {
    fn bytes(self) -> u64 {
        let (Self::Resident(bytes) | Self::AddressSpace(bytes) | Self::Data(bytes)) = self;
        bytes
    }

    /// The least of the machine's memory, the process's own limits, and those of its cgroup and each above that.
    pub fn least(read: impl Fn(&Path) -> Option<String>) -> Option<Self> {
        let [machine, own, groups, mounts] =
            ["meminfo", "self/limits", "self/cgroup", "self/mountinfo"]
                .map(|name| read(&Path::new("/proc").join(name)).unwrap_or_default());
        let mut limits = vec![
            number_after(&machine, "MemTotal:").map(|kilobytes| Self::Resident(kilobytes << 10)),
            number_after(&own, "Max address space").map(Self::AddressSpace),
            number_after(&own, "Max data size").map(Self::Data),
        ];
        for (mount, group, file) in mounts.lines().filter_map(|line| memory_cgroup(line, &groups)) {
            let limit = |above: &Path| read(&mount.join(above).join(file))?.trim().parse().ok();
            limits.extend(group.ancestors().map(|above| limit(above).map(Self::Resident)));
        }
        limits.into_iter().flatten().min_by_key(|limit| limit.bytes())
    }
}

/// If a line of `mountinfo` is of cgroups that can limit memory: where they are mounted, the process's
/// own from there, and the file that has a limit.
fn memory_cgroup<'a>(line: &'a str, groups: &'a str) -> Option<(&'a Path, &'a Path, &'static str)> {
    let (mount, system) = line.split_once(" - ")?;
    let has_memory = |list: &str| list.split([' ', ',']).any(|word| word == "memory");
    let (is_v1, file) = match system.split_once(' ')? {
        ("cgroup", options) if has_memory(options) => (true, "memory.limit_in_bytes"),
        ("cgroup2", _) => (false, "memory.max"),
        _ => return None,
    };
    let mut groups = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let (_, group) =
        groups.find(|(list, _)| if is_v1 { has_memory(list) } else { list.is_empty() })?;
    // A container may have only its own part of the tree mounted.
    let mut fields = mount.split(' ').skip(3);
    let (root, point) = (fields.next()?, fields.next()?);
    Some((Path::new(point), Path::new(group).strip_prefix(root).ok()?, file))
}

/// The course of the process's size.
#[derive(Debug, Default)]
pub(super) struct Course {
    trend: Option<Trend>,
    /// The resident sizes of about the last period, oldest first.
    recent: VecDeque<(Timestamp, u64)>,
}

impl Course {
    /// Takes a reading, and gives what is to be said of it.
    pub fn add(
        &mut self,
        at: Timestamp,
        size: Size,
        limit: Option<Limit>,
        period: Duration,
    ) -> ProcessMemory {
        let Size { resident, address_space, data } = size;
        let trend = self.trend.get_or_insert(Trend::new(at, resident));
        trend.add(at, resident, period);
        let from = at.minus(period).max(trend.since);
        self.recent.retain(|(then, _)| (from..at).contains(then));
        let climb = self.recent.front().filter(|_| trend.is_rising(at, period));
        let climb = climb.map(|(then, earlier)| {
            let seconds = at.micros_since(*then) as f64 / 1e6;
            let bytes_per_second = (resident.saturating_sub(*earlier) as f64 / seconds) as u64;
            Climb { since: trend.since, resident: trend.start, bytes_per_second }
        });
        self.recent.push_back((at, resident));
        let used = match limit {
            Some(Limit::AddressSpace(_)) => Some(address_space),
            Some(Limit::Data(_)) => Some(data),
            _ => None,
        };
        let limit = limit.map(Limit::bytes);
        ProcessMemory { at: Some(at), resident, limit, used, climb, ..Default::default() }
    }
}
