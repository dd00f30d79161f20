//! `windlass manual`: the documentation that is made from the commands' definitions. Hidden, since only packaging needs it.

mod reference;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use windlass_manifest::Diagnostic;

use super::Outcome;
use crate::cli::Cli;
use crate::output::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    form: Form,
}

#[derive(clap::Subcommand)]
enum Form {
    /// Write a man page for each command into a directory
    Man { dir: PathBuf },
    /// Print docs/reference/commands.md
    Markdown,
}

pub fn run(args: Args) -> Outcome {
    match args.form {
        Form::Man { dir } => write_man_pages(&dir)?,
        Form::Markdown => terminal::print_data(&reference::page(Cli::command()))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// With each subcommand's full name and inherited flags, and without `help`.
fn built(program: Command) -> Command {
    let mut program = program.disable_help_subcommand(true);
    program.build();
    program
}

fn write_man_pages(dir: &Path) -> Result<(), Diagnostic> {
    fs::create_dir_all(dir)
        .and_then(|()| write_pages_of(&built(Cli::command()), dir))
        .map_err(|why| Diagnostic::error(format!("cannot write the man pages into {}: {why}", dir.display())))
}

fn write_pages_of(command: &Command, dir: &Path) -> io::Result<()> {
    Man::new(command.clone()).source(concat!("windlass ", env!("CARGO_PKG_VERSION"))).generate_to(dir)?;
    command.get_subcommands().filter(|it| !it.is_hide_set()).try_for_each(|it| write_pages_of(it, dir))
}
