//! The `windlass` program: arguments in, exit code out.

mod cli;
mod commands;
mod job;
mod output;
mod signals;
mod sources;
mod target;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    if let Some(code) = commands::build::answer_as_kustomize() {
        return code;
    }
    let cli = match cli::Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            // clap would exit 2, which here means that a plan found changes.
            // Only `diff` keeps it, as there 1 means that.
            let is_diff = std::env::args_os().nth(1).is_some_and(|command| command == "diff");
            let failure = if is_diff { commands::diff::TROUBLE.into() } else { ExitCode::FAILURE };
            return if usage.use_stderr() { failure } else { ExitCode::SUCCESS };
        }
    };
    let _ = tracing::subscriber::set_global_default(output::retries::Retries);
    let format = cli.command.format();
    cli.command.run().unwrap_or_else(|problems| {
        output::report_failure(&problems, format);
        ExitCode::FAILURE
    })
}
