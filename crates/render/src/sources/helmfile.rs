//! Runs helmfile, which is asked only what its releases are. Their charts are rendered like any other.

use std::path::Path;
use std::process::Command;

use windlass_manifest::Diagnostic;

use crate::bounds::{Failure, Guard, Program, Stop};
use crate::io::files;
use crate::io::process::Job;

/// How many of helmfile's last lines an error repeats.
const LINES_OF_ERROR: usize = 8;

/// Gives what `helmfile build` prints. With `embeds_values`, the values of each file stand in place of its name.
pub fn build(path: &Path, environment: &str, embeds_values: bool, stop: &Stop) -> Result<String, Diagnostic> {
    let file = std::path::absolute(path).map_err(|why| files::unreadable(path, why))?;
    let mut command = Command::new("helmfile");
    command.env("HELMFILE_UPGRADE_NOTICE_DISABLED", "true").args(["--quiet", "--no-color"]);
    command.arg(format!("--file={}", file.display())).arg(format!("--environment={environment}"));
    command.arg("build").args(embeds_values.then_some("--embed-values"));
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
    for line in &lines[lines.len().saturating_sub(LINES_OF_ERROR)..] {
        problem = problem.note(*line);
    }
    Err(problem.hint("see whether `helmfile build` works for it"))
}
