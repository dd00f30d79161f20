//! Runs the `git` program. Every call of git goes through [`Git::output`].

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::time::timeout;
use windlass_manifest::Diagnostic;

use crate::{address, processes};

/// How long one call may take, unless the caller has a limit of its own.
pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// How long to wait for the end of a pipe once git has exited.
const PIPE_ENDS_WITHIN: Duration = Duration::from_secs(1);

/// The variables that point git at a repository. A git hook sets them to the one that it runs in.
const REPOSITORY_VARIABLES: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_QUARANTINE_PATH"];

/// The way in which git is called. A call never prompts, speaks English, and is killed if its future is dropped.
pub(super) struct Git {
    directory: PathBuf,
    /// How long each call may take.
    timeout: Duration,
    settings: Vec<&'static str>,
    variables: Vec<(&'static str, OsString)>,
    /// The address whose secrets are taken out of git's errors.
    url: Option<String>,
}

impl Git {
    pub fn new(directory: &Path, timeout: Duration) -> Self {
        // A repository's own settings could name a program for git to run, and no clean-up may outlive a call.
        let settings = vec!["core.fsmonitor=false", "gc.autoDetach=false"];
        Self { directory: directory.into(), timeout, settings, variables: Vec::new(), url: None }
    }

    /// Adds a setting, written as `key=value`.
    pub fn config(mut self, setting: &'static str) -> Self {
        self.settings.push(setting);
        self
    }

    pub fn env(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// Names the address whose credentials the errors must not repeat. Git itself is not told of it.
    pub fn hiding(mut self, url: &str) -> Self {
        self.url = Some(url.to_owned());
        self
    }

    fn command(&self) -> Command {
        let mut command = Command::new("git");
        for variable in REPOSITORY_VARIABLES {
            command.env_remove(variable);
        }
        command.envs(self.variables.iter().cloned());
        command.current_dir(&self.directory).env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command.arg("--no-optional-locks");
        for setting in &self.settings {
            command.args(["-c", setting]);
        }
        command
    }

    /// Runs a subcommand, and returns its standard output without the white space around it.
    pub async fn run(&self, subcommand: &'static str, arguments: &[&str]) -> Result<String, Failure> {
        Ok(String::from_utf8_lossy(&self.output(subcommand, arguments).await?).trim().to_owned())
    }

    /// Runs a subcommand, and returns its standard output as it is.
    pub async fn output(&self, subcommand: &'static str, arguments: &[&str]) -> Result<Vec<u8>, Failure> {
        let started = Instant::now();
        let outcome = timeout(self.timeout, output_of(self.command().arg(subcommand).args(arguments))).await;
        let status = match &outcome {
            Ok(Ok(output)) => output.status.to_string(),
            Ok(Err(_)) => "not started".to_owned(),
            Err(_) => "timed out".to_owned(),
        };
        tracing::debug!(subcommand, status, ms = started.elapsed().as_millis(), "git");

        let output = outcome.map_err(|_| Failure::TimedOut(self.timeout))?.map_err(Failure::CannotStart)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let mut stderr = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        if let Some(url) = &self.url {
            stderr = address::scrub(&stderr, url);
        }
        Err(Failure::Exited { stderr })
    }
}

/// A call of git. If it is dropped before its end, the helper that hangs on a server is killed with it.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(pid) = self.0.id() {
            processes::kill_family(pid);
        }
    }
}

/// Runs a command until it exits. What git has started, such as a shared SSH connection, may keep its pipes open for
/// much longer.
async fn output_of(command: &mut Command) -> io::Result<Output> {
    let mut running = Running(command.spawn()?);
    let child = &mut running.0;
    let mut stdout_pipe = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let mut stderr_pipe = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    let read_both =
        async { tokio::try_join!(stdout_pipe.read_to_end(&mut stdout), stderr_pipe.read_to_end(&mut stderr)) };
    let status = tokio::select! {
        status = child.wait() => status?,
        read = read_both => {
            read?;
            child.wait().await?
        }
    };
    if status.success() {
        read_rest(stdout_pipe, &mut stdout).await?;
    } else {
        read_rest(stderr_pipe, &mut stderr).await?;
    }
    Ok(Output { status, stdout, stderr })
}

/// Reads what git has left in a pipe when it exited.
async fn read_rest(mut pipe: impl AsyncRead + Unpin, bytes: &mut Vec<u8>) -> io::Result<()> {
    if let Ok(read) = timeout(PIPE_ENDS_WITHIN, pipe.read_to_end(bytes)).await {
        read?;
    }
    Ok(())
}

/// Why a call of git gave no result.
#[derive(Debug)]
pub(super) enum Failure {
    CannotStart(io::Error),
    TimedOut(Duration),
    /// Git has exited with an error. `stderr` is free of the address's secrets.
    Exited {
        stderr: String,
    },
}

impl From<Failure> for Diagnostic {
    fn from(failure: Failure) -> Self {
        let failed = Self::error("git has failed");
        match failure {
            Failure::CannotStart(why) => {
                Self::error(format!("cannot run git: {why}")).hint("install git, and put it on PATH").caused_by(why)
            }
            Failure::TimedOut(limit) => failed.note(format!("it has not ended within {} s", limit.as_secs())),
            Failure::Exited { stderr } => failed.note(stderr),
        }
    }
}

/// Runs calls of git for a caller that is not asynchronous.
///
/// The work gets a thread of its own, since the caller's thread may belong to a runtime, in which no other can start.
pub(super) fn block_on<T: Send>(work: impl Future<Output = T> + Send) -> io::Result<T> {
    let run = || Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work));
    thread::scope(|scope| {
        let worker = thread::Builder::new().spawn_scoped(scope, run)?;
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_child_that_holds_the_pipes_open_does_not_hold_up_a_call() {
        let git = Git::new(Path::new("."), Duration::from_secs(8))
            .config("alias.succeed=!sleep 10 & echo result")
            .config("alias.fail=!sleep 10 & echo reason >&2; false");
        let (success, failure) = tokio::join!(git.run("succeed", &[]), git.run("fail", &[]));
        assert_eq!(success.unwrap(), "result");
        assert!(matches!(&failure, Err(Failure::Exited { stderr }) if stderr == "reason"), "{failure:?}");
    }
}
