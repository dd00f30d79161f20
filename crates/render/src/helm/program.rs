//! Runs helm, and turns what it says into diagnostics that hold no secret.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use tempfile::TempDir;
use windlass_manifest::Diagnostic;

use crate::secrets::hide;

/// Helm, for the rendering of one source. Whoever renders a chart does so through this, and so the caller learns
/// that a second rendering may differ.
#[derive(Default)]
pub(crate) struct Helm {
    pub(super) has_rendered: AtomicBool,
    warnings: Mutex<Vec<Diagnostic>>,
}

/// A chart to fetch.
#[derive(Clone, Copy, Default)]
pub(crate) struct Remote<'a> {
    /// A name in `repo`; without one, `REPO/NAME`, an OCI reference or a URL.
    pub chart: &'a str,
    pub repo: Option<&'a str>,
    /// A version or a range. The default is the latest.
    pub version: Option<&'a str>,
    pub plain_http: bool,
}

/// One run of helm.
pub(super) struct Call {
    command: Command,
    /// What to hide if helm repeats it.
    pub secrets: Vec<String>,
}

impl Call {
    pub fn new(program: Option<&str>, subcommand: &str) -> Self {
        let mut command = Command::new(program.unwrap_or("helm"));
        // In debug mode helm prints rendered templates among its errors.
        command.args(subcommand.split(' ')).env("HELM_DEBUG", "false").stdin(Stdio::null());
        Self { command, secrets: Vec::new() }
    }

    pub fn switch(&mut self, flag: &str, is_on: bool) -> &mut Self {
        self.command.args(is_on.then_some(flag));
        self
    }

    /// Gives `flag` once for each of `values`.
    pub fn option(&mut self, flag: &str, values: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        for value in values {
            self.command.arg(OsString::from_iter([flag.as_ref(), "=".as_ref(), value.as_ref()]));
        }
        self
    }

    pub fn operands(&mut self, operands: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        self.command.arg("--").args(operands);
    }
}

impl Helm {
    pub fn has_rendered(&self) -> bool {
        self.has_rendered.load(Ordering::Relaxed)
    }

    pub fn take_warnings(&self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn warn(&self, warning: Diagnostic) {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).push(warning);
    }

    /// Returns helm's standard output. `task` completes "helm cannot ...".
    pub(super) fn run(&self, mut call: Call, task: &str) -> Result<String, Diagnostic> {
        let output = call.command.output().map_err(|why| cannot_start(call.command.get_program(), &why))?;
        let said = String::from_utf8_lossy(&output.stderr);
        let said = hide(said.into_owned(), &mut call.secrets);
        let lines = said.lines().filter(|line| !is_noise(line));
        if !output.status.success() {
            let problem = Diagnostic::error(format!("helm cannot {}", hide(task.into(), &mut call.secrets)));
            return Err(lines.fold(problem, |problem, line| problem.note(line.trim_start_matches("Error: "))));
        }
        lines.for_each(|line| self.warn(Diagnostic::warning(format!("helm: {line}"))));
        String::from_utf8(output.stdout).map_err(|_| Diagnostic::error("what helm rendered is not valid UTF-8"))
    }

    /// Fetches a chart's archive into `directory`, and returns its path. `program` defaults to `helm`.
    pub fn pull(&self, program: Option<&str>, remote: Remote<'_>, directory: &Path) -> Result<PathBuf, Diagnostic> {
        // helm does not say what it calls the archive, so it gets a directory to itself.
        let own = TempDir::new_in(directory).map_err(|why| no_scratch(&why))?.keep();
        let (chart, repo) = match remote.repo {
            Some(repo) if repo.starts_with("oci://") => {
                (format!("{}/{}", repo.trim_end_matches('/'), remote.chart), None)
            }
            repo => (remote.chart.to_owned(), repo),
        };
        let mut call = Call::new(program, "pull");
        call.secrets.extend(repo.into_iter().chain([&*chart]).filter_map(credentials));
        call.option("--destination", [&own]).option("--repo", repo).option("--version", remote.version);
        call.switch("--plain-http", remote.plain_http && chart.starts_with("oci://")).operands([&chart]);
        self.run(call, &format!("fetch the chart {chart}"))?;
        let archive = own.read_dir().ok().and_then(|mut entries| entries.next()?.ok());
        archive.map(|entry| entry.path()).ok_or_else(|| Diagnostic::error("helm reports success, but fetched no chart"))
    }
}

/// A directory that only this user can read, removed when it is dropped.
pub(crate) fn scratch() -> Result<TempDir, Diagnostic> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("windlass-helm-").tempdir().map_err(|why| no_scratch(&why))
}

pub(crate) fn no_scratch(why: &io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot write a temporary file for helm: {why}"))
        .hint("set TMPDIR to a writable directory")
}

fn cannot_start(program: &OsStr, why: &io::Error) -> Diagnostic {
    let problem = Diagnostic::error(format!("a chart needs `{}`, which cannot be run: {why}", program.display()));
    problem.hint("install Helm 3.13 or later and put it on PATH: see https://helm.sh/docs/intro/install/")
}

fn is_noise(line: &str) -> bool {
    line.trim().is_empty()
        || ["Pulled: ", "Digest: ", "Use --debug"].iter().any(|start| line.starts_with(start))
        || line.contains("contains CRDs. Rendering may fail")
}

/// The `user:password` of a URL.
pub(super) fn credentials(url: &str) -> Option<String> {
    let authority = url.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0.to_owned())
}
