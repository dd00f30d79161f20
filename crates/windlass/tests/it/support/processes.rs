//! Watches and signals processes that a test has started.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command};

use super::eventually;

/// The processes that the sandbox in `dir` has started so far.
pub fn sandbox_pids(dir: &Path) -> Vec<String> {
    let files = fs::read_dir(dir.join("pid")).into_iter().flatten();
    let mut pids: Vec<_> = files.filter_map(|file| fs::read_to_string(file.ok()?.path()).ok()).collect();
    pids.retain(|pid| !pid.is_empty());
    pids.sort();
    pids
}

/// A child of `parent` that has `word` among its arguments.
pub fn child_running(parent: &str, word: &str) -> Option<String> {
    let all = Command::new("ps").args(["-A", "-ww", "-o", "ppid=,pid=,args="]).output().unwrap().stdout;
    String::from_utf8_lossy(&all).lines().find_map(|line| {
        let words: Vec<_> = line.split_whitespace().collect();
        (words.first() == Some(&parent) && words.contains(&word)).then(|| words[1].to_owned())
    })
}

/// Says whether a process still runs.
///
/// A zombie does not count: whether it is reaped is up to the machine's init. But Linux also says `Z` of a process
/// whose main thread alone has ended, with an `l` for the other threads, and those still hold its ports and files.
pub fn is_alive(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|&first| first != b'Z' || state.contains(&b'l'))
}

#[track_caller]
pub fn wait_until_ended(pids: &[String]) {
    eventually("the processes have ended", || (!pids.iter().any(|pid| is_alive(pid))).then_some(()));
}

/// Reads a child's standard error up to the line that holds `words`, and leaves the rest for whoever waits for it.
#[track_caller]
pub fn read_stderr_until(child: &mut Child, words: &str) {
    let mut stderr = BufReader::with_capacity(1, child.stderr.as_mut().unwrap());
    let mut said = String::new();
    while !said.contains(words) {
        assert!(stderr.read_line(&mut said).unwrap() > 0, "the program ended before it said {words:?}:\n{said}");
    }
}

/// Sends a signal such as `INT`. With a minus before it, `pid` names a process group.
#[track_caller]
pub fn signal(name: &str, pid: &str) {
    assert!(Command::new("kill").args(["-s", name, "--", pid]).status().unwrap().success());
}

#[test]
#[cfg(target_os = "linux")]
fn a_process_lives_until_its_last_thread_has_ended() {
    let script = "import ctypes, threading; threading.Timer(300, print).start(); ctypes.CDLL(None).pthread_exit(None)";
    let mut process = Command::new("python3").args(["-c", script]).spawn().unwrap();
    let pid = process.id().to_string();
    let status = || fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    eventually("the main thread has ended", || status().contains("zombie").then_some(()));
    let was_alive = is_alive(&pid);
    process.kill().unwrap();
    wait_until_ended(&[pid]);
    assert!(process.try_wait().unwrap().is_some());
    assert!(was_alive);
}
