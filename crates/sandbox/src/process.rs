//! Background processes that a later run can find and end.
//!
//! A process gets its own PID file, locked, as standard input. The kernel releases that lock when the process ends,
//! so a locked file proves that the PID in it is still ours, even after a reboot or a copy of the directory.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::directory;
use crate::error::{Error, IoContext};

pub const ETCD: &str = "etcd";
pub const API_SERVER: &str = "kube-apiserver";
pub const CONTROLLER_MANAGER: &str = "kube-controller-manager";
pub const SCHEDULER: &str = "kube-scheduler";
pub const NODE: &str = "node";
/// The node is last, since it may be the one that stops the others.
pub const ALL: [&str; 5] = [SCHEDULER, CONTROLLER_MANAGER, API_SERVER, ETCD, NODE];
/// A program of the caller's that must not outlive the sandbox.
pub const COMPANION: &str = "companion";

pub struct Process {
    pub name: &'static str,
    pid: Pid,
    pid_file: File,
}

impl Process {
    /// Starts `command` in `dir`, in a process group of its own, so that the terminal's Ctrl-C does not reach it.
    pub fn spawn(dir: &Path, name: &'static str, mut command: Command) -> Result<(), Error> {
        let log_path = log_path(dir, name);
        let log = directory::create_file(&log_path)?;
        command.stdout(log.try_clone().cannot("open", &log_path)?).stderr(log);
        for (variable, _) in env::vars_os().filter(|(variable, _)| would_interfere(&variable.to_string_lossy())) {
            if !command.get_envs().any(|(set, _)| set == variable) {
                command.env_remove(variable);
            }
        }
        let mut child = Self::spawn_findable(dir, name, command.current_dir(dir))?;
        // A caller that outlives the process must not collect zombies.
        thread::spawn(move || child.wait());
        Ok(())
    }

    /// Starts `command` in a process group of its own and with its PID file, and leaves all else to the caller.
    pub fn spawn_findable(dir: &Path, name: &'static str, command: &mut Command) -> Result<Child, Error> {
        let pid_path = pid_path(dir, name);
        let mut pid_file = directory::create_file(&pid_path)?;
        pid_file.lock().cannot("lock", &pid_path)?;
        command.stdin(pid_file.try_clone().cannot("open", &pid_path)?);
        let spawned = command.process_group(0).spawn();
        // The command holds the lock for as long as it has the file.
        command.stdin(Stdio::null());
        let mut child = spawned.cannot("run", command.get_program())?;
        if let Err(error) = write!(pid_file, "{}", child.id()) {
            // Nobody could find it again.
            let _ = child.kill();
            return Err(error).cannot("write", pid_path);
        }
        Ok(child)
    }

    /// Finds the sandbox's processes that were ever started, running or not.
    pub fn all_in(dir: &Path) -> Vec<Self> {
        ALL.into_iter().filter_map(|name| Self::find(dir, name)).collect()
    }

    pub fn find(dir: &Path, name: &'static str) -> Option<Self> {
        let pid_file = File::open(pid_path(dir, name)).ok()?;
        // To kill(2), group 1 means every process.
        let pid = io::read_to_string(&pid_file).ok()?.parse().ok().filter(|&pid| pid > 1)?;
        Some(Self { name, pid: Pid::from_raw(pid)?, pid_file })
    }

    pub fn is_running(&self) -> bool {
        matches!(self.pid_file.try_lock_shared(), Err(TryLockError::WouldBlock))
    }

    /// Kills them outright: the data is thrown away, so a graceful shutdown would save nothing.
    pub fn stop_all(processes: &[Self]) -> Result<(), Error> {
        for process in processes.iter().filter(|process| process.is_running()) {
            // It may have ended this instant; the wait below tells.
            let _ = kill_process_group(process.pid, Signal::KILL);
        }
        let deadline = Instant::now() + Duration::from_secs(30);
        while let Some(process) = processes.iter().find(|process| process.is_running()) {
            if Instant::now() > deadline {
                return Err(Error::Unstoppable { name: process.name, pid: process.pid.as_raw_pid() });
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }
}

/// Proxies, etcd's settings (which clash with its flags), and whatever points at another cluster.
fn would_interfere(variable: &str) -> bool {
    let variable = variable.to_ascii_uppercase();
    variable.ends_with("_PROXY") || variable.starts_with("ETCD_") || variable.starts_with("KUBE")
}

fn pid_path(dir: &Path, name: &str) -> PathBuf {
    dir.join("pid").join(name)
}

pub fn log_path(dir: &Path, name: &str) -> PathBuf {
    dir.join("log").join(format!("{name}.log"))
}
