//! Runs sops.

use std::process::Command;
use std::sync::Arc;

use windlass_manifest::{Diagnostic, Position};

use super::format::Format;
use crate::bounds::{Failure, Guard, Program};
use crate::io::process::Job;

/// Exit codes of sops.
const MAC_MISMATCH: i32 = 51;
const NO_KEY: i32 = 128;

pub(super) fn decrypt(
    text: &str,
    format: Format,
    position: Option<Position>,
    guard: &Guard,
) -> Result<Arc<[u8]>, Diagnostic> {
    let mut command = Command::new("sops");
    // A `.sops.yaml` says how to encrypt. The one that sops would find belongs to the current directory, not the file.
    command.args(["--config", "/dev/null", "--decrypt"]);
    command.args(["--input-type", format.name(), "--output-type", format.name(), "/dev/stdin"]);
    let job =
        Job { program: Program::Sops, subcommand: "decrypt", command: &mut command, input: text.as_bytes(), position };
    let output = job.run(guard).map_err(|failure| match failure {
        Failure::Ended(problem) => problem,
        Failure::CannotRun(why) => {
            Diagnostic::error(format!("this file is encrypted, and needs `sops`, which cannot be run: {why}"))
                .hint("install SOPS and put it on PATH: see https://getsops.io")
                .caused_by(why)
        }
    })?;
    match output.status.code() {
        Some(0) => Ok(output.stdout.into()),
        // Without the key, sops knows nothing secret. Its other messages can quote a value, or a digest of all.
        Some(NO_KEY) => {
            let said = String::from_utf8_lossy(&output.stderr);
            let mut problem = Diagnostic::error("sops has no key that decrypts this file")
                .hint("give sops one of the file's keys, for example through SOPS_AGE_KEY_FILE");
            for attempt in said.lines().filter(|line| line.starts_with(' ')) {
                problem = problem.note(attempt.trim_start_matches([' ', '-', '|']));
            }
            Err(problem)
        }
        Some(MAC_MISMATCH) => Err(Diagnostic::error("this file was changed after sops encrypted it: its MAC is wrong")
            .hint("if the change is yours, open the file with `sops --ignore-mac FILE`, and save it")),
        _ => Err(Diagnostic::error(format!("sops cannot decrypt this file ({})", output.status))
            .hint("run `sops --decrypt FILE` to see why; its message may hold a secret")),
    }
}
