//! Runs helmfile, which is asked only what its releases are. Their charts are rendered like any other.

use std::path::Path;
use std::process::Command;

use windlass_manifest::Diagnostic;

use crate::bounds::{Failure, Guard, Program, Stop};
use crate::io::files;
use crate::io::process::Job;

/// How many of helmfile's lines an error repeats.
const LINES_OF_ERROR: usize = 8;

/// What stands for a release's files of values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Files {
    Names,
    /// Their values, as helmfile reads them.
    Values,
    /// Their values by the rules of YAML 1.1, as helm reads them.
    ValuesAsForHelm,
}

/// Gives what `helmfile build` prints.
pub fn build(path: &Path, environment: &str, shown: Files, stop: &Stop) -> Result<String, Diagnostic> {
    let file = std::path::absolute(path).map_err(|why| files::unreadable(path, why))?;
    let mut command = Command::new("helmfile");
    command.env("HELMFILE_UPGRADE_NOTICE_DISABLED", "true").args(["--quiet", "--no-color"]);
    command.arg(format!("--file={}", file.display())).arg(format!("--environment={environment}"));
    // The files of a directory would otherwise come in any order.
    command.args(path.is_dir().then_some("--sequential-helmfiles"));
    command.arg("build").args((shown != Files::Names).then_some("--embed-values"));
    command.envs((shown == Files::ValuesAsForHelm).then_some(("HELMFILE_GO_YAML_V3", "false")));
    let position = Some(files::whole(path));
    let job = Job { program: Program::Helmfile, subcommand: "build", command: &mut command, input: &[], position };
    let output = job.run(&Guard::new(stop.clone())).map_err(|failure| match failure {
        Failure::Ended(problem) => problem,
        Failure::CannotRun(why) => Diagnostic::error(format!("this needs `helmfile`, which cannot be run: {why}"))
            .hint("install helmfile and put it on PATH")
            .caused_by(why),
    })?;
    if output.status.success() {
        return files::decode(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> = said.lines().filter(|line| !line.trim().is_empty()).collect();
    let mut problem = Diagnostic::error(format!("helmfile cannot read the environment {environment}")).at(position);
    let crash = lines.iter().position(|line| line.starts_with("panic:"));
    for line in lines.iter().skip(crash.unwrap_or(lines.len().saturating_sub(LINES_OF_ERROR))).take(LINES_OF_ERROR) {
        problem = problem.note(*line);
    }
    Err(problem.hint("see whether `helmfile build` works for it"))
}
