//! The commands. Each turns its arguments into a call of a library, and prints the result.

pub mod agent;
pub mod apply;
pub mod apps;
pub mod build;
pub mod canary;
pub mod completions;
pub mod delete;
pub mod demo;
pub mod diff;
pub mod forget;
pub mod health;
pub mod history;
pub mod init;
pub mod list;
pub mod manual;
pub mod plan;
pub mod push;
pub mod render;
pub mod rollback;
pub mod sandbox;
pub mod status;
pub mod suspension;

use std::process::ExitCode;

use windlass_manifest::Diagnostic;

/// A command's exit code, or the problems that stopped it, which `main` reports.
pub type Outcome = Result<ExitCode, Vec<Diagnostic>>;

/// Runs the asynchronous part of a command. Commands that only render never pay for a runtime.
pub fn block_on(work: impl Future<Output = Outcome>) -> Outcome {
    let runtime = tokio::runtime::Runtime::new().map_err(|why| Diagnostic::error(format!("cannot start: {why}")))?;
    let outcome = runtime.block_on(work);
    windlass_render::stop_all_renders();
    // A read of standard input may still be blocked; it must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
