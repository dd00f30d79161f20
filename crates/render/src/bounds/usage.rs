//! Asks the system what a child process uses, and whether the container has room for that.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use windlass_fetch::processes;

/// The memory of each supervised child, as it was last seen.
static CHILDREN: Mutex<BTreeMap<u32, u64>> = Mutex::new(BTreeMap::new());
static CONTAINER_LIMIT: LazyLock<Option<u64>> =
    LazyLock::new(|| container_limit(Path::new("/sys/fs/cgroup"), &fs::read_to_string("/proc/self/cgroup").ok()?));

/// How often a child is looked at. Only on Linux does that take no further process.
pub(super) const LOOK_EVERY: Duration = Duration::from_millis(if cfg!(target_os = "linux") { 20 } else { 200 });

#[derive(Debug, Default, PartialEq)]
pub(super) struct Usage {
    pub cpu: Duration,
    /// The resident bytes.
    pub memory: u64,
}

impl Usage {
    /// What a child and its descendants use. What cannot be learnt counts as nothing.
    pub fn of(child: u32) -> Self {
        if !cfg!(target_os = "linux") {
            return from_ps(child).unwrap_or_default();
        }
        let all = processes::family(child).into_iter().filter_map(from_proc);
        all.fold(Self::default(), |sum, one| Self { cpu: sum.cpu + one.cpu, memory: sum.memory + one.memory })
    }
}

fn from_proc(pid: u32) -> Option<Usage> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // The name in brackets may hold anything. The times of the process and of its ended children are fields 14 to 17.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(4);
    let ticks: u64 = times.filter_map(|field| field.parse::<u64>().ok()).sum();
    let cpu = Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second().max(1));
    Some(Usage { cpu, memory: own_memory(pid)? })
}

/// The resident bytes without those of files, which all runs of a program share.
fn own_memory(pid: u32) -> Option<u64> {
    let statm = fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    let mut pages = statm.split_whitespace().skip(1).map(|field| field.parse::<u64>().ok());
    let (resident, shared) = (pages.next()??, pages.next()??);
    Some(resident.saturating_sub(shared) * rustix::param::page_size() as u64)
}

fn from_ps(pid: u32) -> Option<Usage> {
    let output = Command::new("ps").args(["-o", "rss=", "-o", "time=", "-p", &pid.to_string()]).output().ok()?;
    parse_ps(&String::from_utf8_lossy(&output.stdout))
}

/// Reads kibibytes, and a time such as `1:02.50` or `00:01:02`.
fn parse_ps(line: &str) -> Option<Usage> {
    let (memory, time) = line.trim().split_once(' ')?;
    let seconds = time.trim().split(':').try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?))?;
    Some(Usage { cpu: Duration::try_from_secs_f64(seconds).ok()?, memory: memory.parse::<u64>().ok()? << 10 })
}

/// Notes a child's memory, and says whether the child has to go because the container is nearly full.
///
/// The kernel would end all processes of a full container. So the largest child goes before that.
pub(super) fn crowds_container(child: u32, memory: u64) -> bool {
    let Some(limit) = *CONTAINER_LIMIT else { return false };
    let own = own_memory(std::process::id()).unwrap_or(0);
    let mut children = CHILDREN.lock();
    children.insert(child, memory);
    must_go(memory, &children, own, limit)
}

fn must_go(memory: u64, children: &BTreeMap<u32, u64>, own: u64, limit: u64) -> bool {
    let is_nearly_full = own + children.values().sum::<u64>() > limit / 5 * 4;
    // Ending a small child would not help, and a container that is merely tight must still render.
    is_nearly_full && memory > limit / 16 && children.values().all(|other| *other <= memory)
}

pub(super) fn forget(child: u32) {
    CHILDREN.lock().remove(&child);
}

/// The lowest limit on memory among this process's control groups and their parents, in version 1 or 2.
fn container_limit(mount: &Path, memberships: &str) -> Option<u64> {
    let mut limits = Vec::new();
    for line in memberships.lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (mount.to_owned(), "memory.max", group),
            [_, "memory", group] => (mount.join("memory"), "memory.limit_in_bytes", group),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let text = fs::read_to_string(root.join(group).join(file)).unwrap_or_default();
            limits.extend(text.trim().parse::<u64>());
        }
    }
    limits.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ps_is_understood() {
        assert_eq!(parse_ps("  2048   1:02.50\n"), Some(Usage { cpu: Duration::from_millis(62_500), memory: 2 << 20 }));
        assert!(from_ps(std::process::id()).unwrap().memory > 0);
    }

    #[test]
    fn the_lowest_limit_above_the_process_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in
            [("pod/memory.max", "1000\n"), ("pod/own/memory.max", "max\n"), ("memory/memory.limit_in_bytes", "500\n")]
        {
            fs::create_dir_all(mount.path().join(file).parent().unwrap()).unwrap();
            fs::write(mount.path().join(file), text).unwrap();
        }
        assert_eq!(container_limit(mount.path(), "0::/pod/own\n"), Some(1000));
        assert_eq!(container_limit(mount.path(), "4:memory:/not/mounted\n1:cpu:/\n0::/\n"), Some(500));
        assert_eq!(container_limit(mount.path(), "0::/\n"), None);
    }

    #[test]
    fn only_the_largest_child_leaves_a_container_that_is_nearly_full() {
        let children = BTreeMap::from([(1, 500), (2, 200)]);
        assert!(must_go(500, &children, 150, 1000));
        assert!(!must_go(200, &children, 150, 1000));
        assert!(!must_go(500, &children, 50, 1000));
        assert!(!must_go(20, &BTreeMap::from([(1, 20)]), 850, 1000));
    }
}
