//! Runs the `git` program. Every call of git goes through [`Git::run`].

use std::ffi::OsStr;
use std::path::Path;
use std::pin::pin;
use std::process::{Output, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};

use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::time::timeout;
use windlass_manifest::Diagnostic;

use crate::address;

/// How long one call may take, unless the caller has a limit of its own.
pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// How long to wait for the end of standard error once git has failed.
const STDERR_TIMEOUT: Duration = Duration::from_secs(1);

/// The variables that point git at a repository. A git hook sets them to the one that it runs in.
const REPOSITORY_VARIABLES: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_QUARANTINE_PATH"];

/// One call of git. It never prompts, speaks English, and is killed if its future is dropped.
pub(super) struct Git {
    command: Command,
    timeout: Duration,
    /// The address whose secrets are taken out of git's errors.
    url: Option<String>,
}

impl Git {
    pub fn new(directory: &Path, timeout: Duration) -> Self {
        let mut command = Command::new("git");
        for variable in REPOSITORY_VARIABLES {
            command.env_remove(variable);
        }
        command.current_dir(directory).env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command.arg("--no-optional-locks");
        // A repository's own settings could name a program for git to run.
        Self { command, timeout, url: None }.config("core.fsmonitor=false")
    }

    /// Adds a setting, written as `key=value`.
    pub fn config(mut self, setting: &str) -> Self {
        self.command.args(["-c", setting]);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Names the repository that the call is about, whose credentials its errors must not repeat.
    pub fn remote(mut self, url: &str) -> Self {
        self.url = Some(url.to_owned());
        // Git LFS finds its server by this setting, and the user's settings may be conditional on it.
        self.config(&format!("remote.origin.url={url}"))
    }

    /// Runs a subcommand, and returns its standard output without the white space around it.
    pub async fn run(mut self, subcommand: &'static str, arguments: &[&str]) -> Result<String, Failure> {
        self.command.arg(subcommand).args(arguments);
        let started = Instant::now();
        let outcome = timeout(self.timeout, output_of(&mut self.command)).await;
        let status = match &outcome {
            Ok(Ok(output)) => output.status.to_string(),
            Ok(Err(_)) => "not started".to_owned(),
            Err(_) => "timed out".to_owned(),
        };
        tracing::debug!(subcommand, status, ms = started.elapsed().as_millis(), "git");

        let output = outcome.map_err(|_| Failure::TimedOut(self.timeout))?.map_err(Failure::CannotStart)?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
        }
        let mut stderr = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        let refusal = Refusal::read(&stderr);
        if let Some(url) = &self.url {
            stderr = address::scrub(&stderr, url);
        }
        Err(Failure::Exited { stderr, refusal })
    }
}

/// Runs a command to its end, but does not wait for the end of its standard error: what git has started, such as a
/// shared SSH connection, may keep that open.
async fn output_of(command: &mut Command) -> io::Result<Output> {
    let mut child = command.spawn()?;
    let mut stderr_pipe = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let mut stderr = Vec::new();
    let mut exit = pin!(child.wait_with_output());
    let output = tokio::select! {
        output = &mut exit => output?,
        _ = stderr_pipe.read_to_end(&mut stderr) => exit.await?,
    };
    if !output.status.success() {
        let _ = timeout(STDERR_TIMEOUT, stderr_pipe.read_to_end(&mut stderr)).await;
    }
    Ok(Output { stderr, ..output })
}

/// Why a call of git gave no result.
#[derive(Debug)]
pub(super) enum Failure {
    CannotStart(io::Error),
    TimedOut(Duration),
    /// Git has exited with an error. `stderr` is free of the address's secrets.
    Exited {
        stderr: String,
        refusal: Option<Refusal>,
    },
}

impl Failure {
    pub fn is(&self, wanted: Refusal) -> bool {
        matches!(self, Self::Exited { refusal, .. } if *refusal == Some(wanted))
    }
}

impl From<Failure> for Diagnostic {
    fn from(failure: Failure) -> Self {
        let failed = Self::error("git has failed");
        match failure {
            Failure::CannotStart(why) => {
                Self::error(format!("cannot run git: {why}")).hint("install git, and put it on PATH").caused_by(why)
            }
            Failure::TimedOut(limit) => failed.note(format!("it has not ended within {} s", limit.as_secs())),
            Failure::Exited { stderr, .. } => failed.note(stderr),
        }
    }
}

/// A request that a server has refused, and that can be made in another way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Refusal {
    /// The server cannot leave the history out, as a server of plain files cannot.
    ShallowFetch,
    /// The server gives a commit only by the name of a branch or a tag.
    FetchByCommit,
}

impl Refusal {
    /// Reads git's error message. Nothing else depends on git's wording.
    fn read(stderr: &str) -> Option<Self> {
        if stderr.contains("does not support shallow") {
            Some(Self::ShallowFetch)
        } else if stderr.contains("unadvertised object") || stderr.contains("not our ref") {
            Some(Self::FetchByCommit)
        } else {
            None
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
