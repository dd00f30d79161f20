//! Runs a program with its input on a pipe, so that no secret stands in a file or on a command line.

use std::io::{self, Write};
use std::process::{Command, Output, Stdio};
use std::thread;
use std::time::Instant;

/// Runs `command` to its end. The debug log gets the two names and never an argument, since those may be secret.
pub(crate) fn run(
    program: &'static str,
    subcommand: &'static str,
    command: &mut Command,
    input: &[u8],
) -> io::Result<Output> {
    let started = Instant::now();
    let outcome = output_of(command, input);
    let status = match &outcome {
        Ok(output) => output.status.to_string(),
        Err(_) => "not started".to_owned(),
    };
    tracing::debug!(subcommand, status, ms = started.elapsed().as_millis(), "{program}");
    outcome
}

fn output_of(command: &mut Command, input: &[u8]) -> io::Result<Output> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut stdin = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    thread::scope(|scope| {
        // A failure to write is ignored: a program that stops reading says why by itself.
        thread::Builder::new().spawn_scoped(scope, move || stdin.write_all(input))?;
        child.wait_with_output()
    })
}
