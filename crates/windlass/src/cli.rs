//! The list of commands. Each one's arguments stand beside its code, in [`crate::commands`].

use clap::{Parser, Subcommand};

use crate::commands::{self, Outcome};
use crate::output::Format;

/// Takes Kubernetes manifests to a healthy application: render, plan, apply.
#[derive(Parser)]
#[command(name = "windlass", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print the objects that sources give; needs no cluster
    Render(commands::render::Args),
    /// Start or stop a local Kubernetes control plane with a simulated node
    Sandbox(commands::sandbox::Args),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Render(args) => commands::render::run(args),
            Self::Sandbox(args) => commands::sandbox::run(args),
        }
    }

    /// The format in which a failure is reported.
    pub fn format(&self) -> Format {
        match self {
            Self::Render(args) => args.output.format,
            Self::Sandbox(args) => args.format(),
        }
    }
}
