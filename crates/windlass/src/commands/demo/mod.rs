//! `windlass demo`: a tour in the terminal, or a sample fleet in the browser, on a sandbox of its own.
//!
//! Each step runs this program again, so the demo shows exactly what the printed command does.

/// The names and texts of files of an example.
macro_rules! example {
    ($dir:literal: $($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../../../examples/", $dir, "/", $name)))),*]
    };
}

mod checkout;
mod fleet;
mod metrics;
mod tour;

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::process::{ExitCode, Stdio};
use std::time::Duration;
use std::{env, io};

use tokio::process::Command;
use tokio::time::sleep;
use windlass_manifest::Diagnostic;
use windlass_sandbox::{Guard, Sandbox};

use super::{Outcome, bind, block_on, sandbox};
use crate::output::FormatArg;
use crate::output::terminal::{self, STRONG, paint};
use tour::Tour;

const FAILED: i32 = 1;
const PAUSED: i32 = 3;
const WITHDRAWN: i32 = 4;

/// A Ctrl-C ends the running step too, and word of that can arrive first. A failure waits this long for its signal.
const SIGNAL_DELAY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// Set up a sample fleet instead, and serve its page until Ctrl-C
    #[arg(long, conflicts_with = "format")]
    ui: bool,

    /// Where the page is served; port 0 picks a free one [default: as for `windlass ui`]
    #[arg(long, value_name = "IP:PORT", requires = "ui")]
    listen: Option<SocketAddr>,

    #[command(flatten)]
    pub output: FormatArg,
}

pub fn run(args: Args) -> Outcome {
    if args.listen.is_some() {
        // An address that is taken should be refused now, and not once the fleet is set up.
        bind(args.listen, 0, "--listen")?;
    }
    let dir =
        tempfile::Builder::new().prefix("windlass-demo-").tempdir().map_err(cannot("make a temporary directory"))?;
    // Stops the sandbox and removes the directory even if this process is killed.
    let guard = Guard::new(&sandbox::own_program()?, dir.path()).map_err(sandbox::explain)?;
    heading("A real Kubernetes control plane, just for this demo");
    let sandbox = sandbox::start(dir.path())?;
    let outcome = block_on(async {
        let [mut interrupt, mut terminate] = crate::signals::take_over()?;
        let interruption = async {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        };
        tokio::select! {
            biased;
            // The tour has an end of its own, but the page is served until this.
            () = interruption => if !args.ui { Err(Diagnostic::error("the demo was interrupted"))? },
            played = play(&sandbox, &args) => played?,
        }
        Ok(ExitCode::SUCCESS)
    });
    drop(guard);
    terminal::tell("\nThe sandbox is stopped and removed. `windlass sandbox up` starts one that stays.\n");
    outcome
}

async fn play(sandbox: &Sandbox, args: &Args) -> Result<(), Diagnostic> {
    let played = match args.ui {
        true => fleet::show(sandbox, args.listen).await,
        false => Tour { sandbox, format: args.output.format }.play().await,
    };
    if played.is_err() {
        sleep(SIGNAL_DELAY).await;
    }
    played
}

fn windlass(sandbox: &Sandbox) -> Result<Command, Diagnostic> {
    Ok(confined(sandbox::own_program()?, sandbox))
}

/// A program with nothing in its environment that could lead it to another cluster or repository, or through a proxy.
fn confined(program: impl AsRef<OsStr>, sandbox: &Sandbox) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        let upper = name.to_string_lossy().to_ascii_uppercase();
        if ["KUBE", "WINDLASS_", "GIT_"].iter().any(|prefix| upper.starts_with(prefix)) || upper.ends_with("_PROXY") {
            command.env_remove(name);
        }
    }
    let dir = sandbox.dir();
    command.env("KUBECONFIG", sandbox.kubeconfig());
    // The cache follows the first on Linux, and the second on macOS.
    command.env("XDG_CACHE_HOME", dir.join("cache")).env("HOME", dir);
    command.env_remove("XDG_CONFIG_HOME").env("GIT_CONFIG_NOSYSTEM", "1");
    command.current_dir(dir).stdin(Stdio::null()).kill_on_drop(true);
    command
}

fn heading(title: &str) {
    terminal::tell(&format!("\n{}\n", paint(STRONG, format!("# {title}"))));
}

fn cannot(action: &str) -> impl Fn(io::Error) -> Diagnostic {
    move |why| Diagnostic::error(format!("cannot {action}: {why}"))
}
