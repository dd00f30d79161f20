//! `windlass sandbox`: a local control plane with a simulated node.

use std::error::Error as _;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;
use windlass_manifest::Diagnostic;
use windlass_sandbox::{Error, Progress, Sandbox, Sources};

use super::{Outcome, block_on};
use crate::output::terminal::{self, printable};
use crate::output::{Format, FormatArg};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    /// The sandbox's directory [default: windlass/sandbox in the user's cache]
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start the sandbox in the background unless it runs, and print the path of its kubeconfig
    Up(FormatArg),
    /// Stop the sandbox and delete its directory
    Down(FormatArg),
    /// Play the simulated node; `up` starts this
    #[command(hide = true)]
    Node,
    /// Take the sandbox down when standard input ends
    #[command(hide = true)]
    Guard,
}

impl Args {
    pub fn format(&self) -> Format {
        match &self.action {
            Action::Up(output) | Action::Down(output) => output.format,
            Action::Node | Action::Guard => Format::Text,
        }
    }
}

pub fn run(args: Args) -> Outcome {
    let dir = args.dir.map_or_else(windlass_sandbox::default_dir, Ok).map_err(explain)?;
    match args.action {
        Action::Up(output) => print_up(&start(&dir)?, output.format)?,
        Action::Down(output) => print_down(&dir, windlass_sandbox::down(&dir).map_err(explain)?, output.format)?,
        Action::Guard => windlass_sandbox::keep_guard(&dir).map_err(explain)?,
        Action::Node => {
            return block_on(async {
                windlass_sandbox::node::run(&dir, tell_line).await.map_err(explain)?;
                Ok(ExitCode::SUCCESS)
            });
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub fn start(dir: &Path) -> Result<Sandbox, Diagnostic> {
    windlass_sandbox::up(dir, &own_program()?, &Sources::from_env(), &tell_progress).map_err(explain)
}

pub fn own_program() -> Result<PathBuf, Diagnostic> {
    std::env::current_exe().map_err(|why| Diagnostic::error(format!("cannot find the windlass program: {why}")))
}

pub fn explain(error: Error) -> Diagnostic {
    let message = error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
    Diagnostic { hint: error.hint(), ..Diagnostic::error(message) }
}

fn print_up(sandbox: &Sandbox, format: Format) -> Result<(), Diagnostic> {
    let dir = sandbox.dir().to_string_lossy();
    let kubeconfig = sandbox.kubeconfig();
    let kubeconfig = kubeconfig.to_string_lossy();
    tell_line(&format!("The sandbox runs at {}.", sandbox.server()));
    match format {
        Format::Text => terminal::print_data(&format!("{kubeconfig}\n")),
        Format::Json => {
            terminal::print_json(&json!({"kubeconfig": kubeconfig, "dir": dir, "server": sandbox.server()}))
        }
    }
}

fn print_down(dir: &Path, removed: bool, format: Format) -> Result<(), Diagnostic> {
    let dir = dir.to_string_lossy();
    tell_line(&if removed {
        format!("Removed the sandbox in {dir}.")
    } else {
        format!("There is no sandbox in {dir}.")
    });
    match format {
        Format::Text => Ok(()),
        Format::Json => terminal::print_json(&json!({"dir": dir, "removed": removed})),
    }
}

fn tell_progress(progress: Progress) {
    tell_line(&match progress {
        Progress::Installing { with, into } => {
            format!("Installing Kubernetes and etcd from conda-forge with {with}, into {}", into.display())
        }
        Progress::Downloading { url } => format!("Downloading {url}"),
        Progress::Starting => "Starting etcd, the Kubernetes control plane and a simulated node".into(),
    });
}

fn tell_line(line: &str) {
    terminal::tell(&format!("{}\n", printable(line)));
}
