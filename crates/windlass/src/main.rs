//! The `windlass` program: arguments in, exit code out.

mod cli;
mod commands;
mod output;
mod sources;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let cli = match cli::Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            // clap would exit 2, which here means that a plan found changes.
            return if usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    let format = cli.command.format();
    cli.command.run().unwrap_or_else(|problems| {
        output::report_failure(&problems, format);
        ExitCode::FAILURE
    })
}
