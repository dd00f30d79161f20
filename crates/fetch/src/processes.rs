//! Finds and ends what a child process has started, such as git's `ssh` or the program behind a wrapper script.
//!
//! A process group would do that too, but only the terminal's own group may ask for a passphrase.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

/// Lists a process and all that descend from it, parents first. Only Linux tells of the descendants.
pub fn family(pid: u32) -> Vec<u32> {
    let mut found = vec![pid];
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        for thread in fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            found.extend(children.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
        }
        next += 1;
    }
    found
}

/// Kills a child and its descendants. The child must not have been waited for, or its number may be another's by now.
pub fn kill_family(child: u32) {
    for pid in family(child).into_iter().filter_map(|pid| Pid::from_raw(pid.try_into().ok()?)) {
        // It may have ended by itself meanwhile.
        let _ = kill_process(pid, Signal::KILL);
    }
}
