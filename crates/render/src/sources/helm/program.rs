//! Runs helm, and turns what it says into diagnostics that hold no secret.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::TempDir;
use windlass_formats::rendering::Rendering;
use windlass_manifest::{Diagnostic, Position};

use super::chart::Chart;
use super::rendering::Run;
use crate::bounds::{AtWork, Failure, Program};
use crate::io::memo::Memo;
use crate::io::process::Job;
use crate::io::secrets::hide;
use crate::options::{ChartRendering, Cluster, Options};
use crate::reader::Reader;

const ERROR_PREFIXES: [&str; 3] = ["Error: ", "INSTALLATION FAILED: ", "UPGRADE FAILED: "];

/// Runs helm for one source, and keeps the renderings of its charts.
#[derive(Default)]
pub(crate) struct Helm {
    pub(super) reader: Reader,
    /// The cluster that the source goes to, if it is known.
    pub(super) cluster: Option<Cluster>,
    pub(super) run: Mutex<Run>,
    /// The charts that were read, by their path and settings.
    pub(super) charts: Memo<(PathBuf, String), Arc<Chart>>,
    pub(super) renderings: Memo<String, Arc<Rendering>>,
    pub(super) used: Mutex<Vec<ChartRendering>>,
    warnings: Mutex<Vec<Diagnostic>>,
}

/// One run of helm.
pub(super) struct Call {
    command: Command,
    subcommand: &'static str,
    /// The values to hide if helm repeats them.
    pub secrets: Vec<String>,
    pub input: String,
    /// The chart that is rendered.
    pub position: Option<Position>,
}

impl Call {
    pub fn new(program: Option<&str>, subcommand: &'static str) -> Self {
        let mut command = Command::new(program.unwrap_or("helm"));
        // In debug mode helm prints rendered templates among its errors.
        command.args(subcommand.split(' ')).env("HELM_DEBUG", "false");
        Self { command, subcommand, secrets: Vec::new(), input: String::new(), position: None }
    }

    pub fn switch(&mut self, flag: &str, is_on: bool) -> &mut Self {
        if is_on {
            self.command.arg(flag);
        }
        self
    }

    /// Gives `flag` once for each of `values`.
    pub fn option(&mut self, flag: &str, values: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        for value in values {
            self.command.arg(OsString::from_iter([flag.as_ref(), "=".as_ref(), value.as_ref()]));
        }
        self
    }

    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.command.env(name, value);
        self
    }

    pub fn without_env(&mut self, name: &str) {
        self.command.env_remove(name);
    }

    pub fn operands(&mut self, operands: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        self.command.arg("--").args(operands);
    }
}

impl Helm {
    pub fn new(reader: &Reader, options: &Options) -> Self {
        Self { reader: reader.clone(), cluster: options.destination.cluster.clone(), ..Self::default() }
    }

    /// A helm for a run that the render can do without.
    pub(super) fn apart(&self) -> Self {
        Self { reader: self.reader.apart(), ..Self::default() }
    }

    /// The renderings that the source has used so far.
    pub fn used(&self) -> Vec<ChartRendering> {
        self.used.lock().clone()
    }

    /// Makes the charts give the output of `run` from now on. Returns whether that differs for any.
    pub fn switch_to(&self, run: Run) -> bool {
        *self.run.lock() = run;
        self.used.lock().iter().any(|used| run.pieces(&used.rendering).is_some())
    }

    pub fn take_warnings(&self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.warnings.lock())
    }

    pub(super) fn warn(&self, warning: Diagnostic) {
        self.warnings.lock().push(warning);
    }

    /// Runs helm, and returns its standard output. `task` completes "helm cannot ...".
    pub(super) fn run(&self, call: Call, task: &str) -> Result<String, Diagnostic> {
        let (printed, warnings) = self.run_quietly(call, task)?;
        self.warnings.lock().extend(warnings);
        Ok(printed)
    }

    /// Runs helm, and returns its standard output and its warnings.
    pub(super) fn run_quietly(&self, mut call: Call, task: &str) -> Result<(String, Vec<Diagnostic>), Diagnostic> {
        let Call { command, subcommand, input, position, .. } = &mut call;
        let job = Job { program: Program::Helm, subcommand, command, input: input.as_bytes(), position: *position };
        let output = job.run(&self.reader.guard).map_err(|failure| match failure {
            Failure::Ended(problem) => problem,
            Failure::CannotRun(why) => cannot_start(call.command.get_program(), why),
        })?;
        let said = String::from_utf8_lossy(&output.stderr);
        let said = hide(&said, &call.secrets);
        let lines = said.lines().filter(|line| !is_noise(line));
        if !output.status.success() {
            let mut problem = Diagnostic::error(format!("helm cannot {}", hide(task, &call.secrets)));
            for line in lines {
                problem =
                    problem.note(ERROR_PREFIXES.iter().fold(line, |line, prefix| line.trim_start_matches(prefix)));
            }
            return Err(problem);
        }
        let warnings = lines.map(|line| Diagnostic::warning(format!("helm: {line}"))).collect();
        let printed = String::from_utf8(output.stdout);
        Ok((printed.map_err(|_| Diagnostic::error("what helm rendered is not valid UTF-8"))?, warnings))
    }
}

/// A directory that is removed when it is dropped. A process that is stopped waits for that.
pub(crate) struct Scratch {
    directory: TempDir,
    _at_work: AtWork,
}

impl Scratch {
    pub fn path(&self) -> &Path {
        self.directory.path()
    }
}

/// Makes a directory that only this user can read.
pub(crate) fn scratch() -> Result<Scratch, Diagnostic> {
    let _at_work = AtWork::begin();
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    Ok(Scratch { directory: builder.prefix("windlass-helm-").tempdir().map_err(no_scratch)?, _at_work })
}

pub(crate) fn no_scratch(why: io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot write a temporary file for helm: {why}"))
        .hint("set TMPDIR to a writable directory")
        .caused_by(why)
}

fn cannot_start(program: &OsStr, why: io::Error) -> Diagnostic {
    let problem = Diagnostic::error(format!("a chart needs `{}`, which cannot be run: {why}", program.display()));
    problem
        .hint("install Helm 3.13 or later and put it on PATH: see https://helm.sh/docs/intro/install/")
        .caused_by(why)
}

fn is_noise(line: &str) -> bool {
    line.trim().is_empty()
        || ["Pulled: ", "Digest: ", "Use --debug"].iter().any(|start| line.starts_with(start))
        || line.contains("contains CRDs. Rendering may fail")
        // Helm 4 says so of every range of versions.
        || line.contains("unable to find exact version requested")
}
