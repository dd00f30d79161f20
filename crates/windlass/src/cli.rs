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

    /// Log each request on standard error, as WINDLASS_LOG=debug does
    #[arg(short, long, global = true, display_order = 1000)]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a first windlass.yaml for what a repository holds; needs no cluster
    Init(commands::init::Args),
    /// List the project's apps and where each is declared; needs no cluster unless a variable comes from one
    Apps(commands::apps::Args),
    /// Print the objects that sources give; needs no cluster
    Render(commands::render::Args),
    /// Show what an apply would do; never writes
    Plan(commands::plan::Args),
    /// Show the plan as a unified diff; exits 0 if there is none, 1 if there is one, 2 on failure
    Diff(commands::diff::Args),
    /// Bring the cluster in line with the sources, and wait until the app is healthy
    Apply(commands::apply::Args),
    /// List the apps of a namespace
    List(commands::list::Args),
    /// Show every app's health and commit, or one app with its objects and pods
    Status(commands::status::Args),
    /// Print the logs of an app's pods and hooks, with secret values masked
    Logs(commands::logs::Args),
    /// Serve a page that shows and steers the fleet
    Ui(commands::ui::Args),
    /// Judge the health of the objects in files, to try rules; needs no cluster
    Health(commands::health::Args),
    /// List an app's revisions
    History(commands::history::Args),
    /// Apply an earlier revision again; needs no sources
    Rollback(commands::rollback::Args),
    /// Let a paused canary go on, or approve a release that waits at its stage
    Promote(commands::canary::PromoteArgs),
    /// Withdraw a canary; needs no sources
    Abort(commands::canary::Args),
    /// Remove an app from the cluster
    Delete(commands::delete::Args),
    /// Take the marks off an app's objects and remove its record; everything keeps running
    Forget(commands::forget::Args),
    /// Make agents leave an app alone; commands that people type still work on it
    Suspend(commands::suspension::SuspendArgs),
    /// Let agents look after an app again
    Resume(commands::suspension::Args),
    /// Follow a git repository: apply each commit, repair drift, and carry canaries on
    Agent(commands::agent::Args),
    /// Publish manifests as an OCI artifact, which Flux and Argo CD read too
    Push(commands::push::Args),
    /// Build a kustomization as `kustomize build` does, with its flags
    Build(commands::build::Args),
    /// Start or stop a local Kubernetes control plane with a simulated node
    Sandbox(commands::sandbox::Args),
    /// Deploy and update a small example on a sandbox of its own, or show a sample fleet in the browser
    Demo(commands::demo::Args),
    /// Print the script with which a shell completes commands and flags
    Completions(commands::completions::Args),
    /// Write the man pages or the command reference
    #[command(hide = true)]
    Manual(commands::manual::Args),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Init(args) => commands::init::run(args),
            Self::Apps(args) => commands::apps::run(args),
            Self::Render(args) => commands::render::run(args),
            Self::Plan(args) => commands::plan::run(args),
            Self::Diff(args) => commands::diff::run(args),
            Self::Apply(args) => commands::apply::run(args),
            Self::List(args) => commands::list::run(args),
            Self::Status(args) => commands::status::run(args),
            Self::Logs(args) => commands::logs::run(args),
            Self::Ui(args) => commands::ui::run(args),
            Self::Health(args) => commands::health::run(args),
            Self::History(args) => commands::history::run(args),
            Self::Rollback(args) => commands::rollback::run(args),
            Self::Promote(args) => commands::canary::promote(args),
            Self::Abort(args) => commands::canary::abort(args),
            Self::Delete(args) => commands::delete::run(args),
            Self::Forget(args) => commands::forget::run(args),
            Self::Suspend(args) => commands::suspension::suspend(args),
            Self::Resume(args) => commands::suspension::resume(args),
            Self::Agent(args) => commands::agent::run(args),
            Self::Push(args) => commands::push::run(args),
            Self::Build(args) => commands::build::run(args),
            Self::Sandbox(args) => commands::sandbox::run(args),
            Self::Demo(args) => commands::demo::run(args),
            Self::Completions(args) => commands::completions::run(args),
            Self::Manual(args) => commands::manual::run(args),
        }
    }

    /// The format in which a failure is reported.
    pub fn format(&self) -> Format {
        match self {
            Self::Init(args) => args.output.format,
            Self::Apps(args) => args.output.format,
            Self::Render(args) => args.output.format,
            Self::Plan(args) => args.format(),
            Self::Diff(args) => args.output.format,
            Self::Apply(args) => args.run.output.format,
            Self::List(args) => args.output.format,
            Self::Status(args) => args.output.format,
            Self::Logs(args) => args.output.format,
            Self::Health(args) => args.output.format,
            Self::History(args) => args.output.format,
            Self::Rollback(args) => args.run.output.format,
            Self::Promote(args) => args.common.output.format,
            Self::Abort(args) => args.output.format,
            Self::Delete(args) => args.run.output.format,
            Self::Forget(args) => args.run.output.format,
            Self::Suspend(args) => args.common.output.format,
            Self::Resume(args) => args.output.format,
            Self::Agent(args) => args.output.format,
            Self::Push(args) => args.output.format,
            Self::Build(_) | Self::Ui(_) => Format::Text,
            Self::Sandbox(args) => args.format(),
            Self::Demo(args) => args.output.format,
            Self::Completions(_) | Self::Manual(_) => Format::Text,
        }
    }
}
