//! The `windlass` program: arguments in, exit code out.

mod args;
mod cli;
mod commands;
mod output;
mod signals;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    if let Some(code) = windlass_render::serve_as_interpreter().or_else(commands::build::answer_as_kustomize) {
        return code;
    }
    let cli = match cli::Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) => {
            let command = std::env::args_os().skip(1).find(|word| word != "-v" && word != "--verbose");
            match command.as_ref().and_then(|command| args::advice_on_helm_flag(command.to_str()?, &usage)) {
                Some(advice) => output::report(&[advice]),
                None => drop(usage.print()),
            }
            // clap would exit 2, which here means that a plan found changes.
            // Only `diff` keeps it, since its code for changes is 1.
            let is_diff = command.is_some_and(|command| command == "diff");
            let failure = if is_diff { commands::diff::TROUBLE.into() } else { ExitCode::FAILURE };
            return if usage.use_stderr() { failure } else { ExitCode::SUCCESS };
        }
    };
    let format = cli.command.format();
    let outcome = output::log::start(cli.verbose)
        .map_err(Vec::from)
        .and_then(|()| signals::without_orphans(|| cli.command.run()));
    outcome.unwrap_or_else(|problems| {
        output::report_failure(&problems, format);
        ExitCode::FAILURE
    })
}
