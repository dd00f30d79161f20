//! Runs a program with its input on a pipe, so that no secret stands in a file or on a command line.

use std::io::Write;
use std::process::{Command, Output};
use std::time::Instant;

use windlass_manifest::{Diagnostic, Position};

use super::files;
use crate::bounds::{Failure, Guard, Program, Supervised};

/// One run of a program.
pub(crate) struct Job<'a> {
    pub program: Program,
    pub subcommand: &'static str,
    pub command: &'a mut Command,
    pub input: &'a [u8],
    /// What the program works on, which is blamed if it passes a limit.
    pub position: Option<Position>,
}

impl Job<'_> {
    /// Runs the program to its end. The debug log gets its two names and never an argument, which may be secret.
    pub fn run(mut self, guard: &Guard) -> Result<Output, Failure> {
        let started = Instant::now();
        let outcome = self.output(guard);
        let status = match &outcome {
            Ok(output) => output.status.to_string(),
            Err(Failure::CannotRun(_)) => "not started".to_owned(),
            Err(Failure::Ended(_)) => "given up".to_owned(),
        };
        let subcommand = self.subcommand;
        tracing::debug!(subcommand, status, ms = started.elapsed().as_millis(), "{}", self.program.name());
        outcome
    }

    fn output(&mut self, guard: &Guard) -> Result<Output, Failure> {
        let (mut child, mut stdin, stdout) = Supervised::start(self.program, self.command, guard, self.position)?;
        let input = self.input.to_vec();
        // A failure to write is ignored: a program that stops reading says why by itself.
        Supervised::in_background(move || stdin.write_all(&input))?;
        let printed = Supervised::in_background(move || files::read_all(stdout, 0))?;
        let stdout = child.receive(&printed)?.transpose().map_err(|why| {
            child.refuse(Diagnostic::error(format!("cannot read what {} prints: {why}", self.program.name())))
        })?;
        let (status, stderr) = child.finish()?;
        Ok(Output { status, stdout: stdout.unwrap_or_default(), stderr })
    }
}
