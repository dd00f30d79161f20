//! `windlass demo`: two releases of a small application, then a good and a bad canary, on a sandbox of its own.
//!
//! Each step runs this program again, so the demo shows exactly what the printed command does.

use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Duration;
use std::{env, fs, io};

use tokio::process::Command;
use tokio::time::sleep;
use windlass_manifest::Diagnostic;
use windlass_sandbox::{Guard, Sandbox};

use super::{Outcome, block_on, sandbox};
use crate::output::terminal::{self, STRONG, paint};
use crate::output::{Format, FormatArg};

macro_rules! example {
    ($dir:literal: $($name:literal),*) => { [$(($name, include_str!(concat!("../../../../examples/", $dir, "/", $name)))),*] };
}

const FILES: [(&str, &str); 5] =
    example!("demo": "banner.yaml", "cache.yaml", "discounts.yaml", "migration.yaml", "web.yaml");
/// What the second release changes.
const EDITS: [(&str, &str); 2] = [("bookshop:1.0", "bookshop:1.1"), ("percent: 10", "percent: 15")];
const DROPPED: &str = "banner.yaml";

const MANIFESTS: &str = "bookshop";
const PLAN: &str = "plan bookshop --app bookshop -n bookshop";
const APPLY: &str = "apply bookshop --app bookshop -n bookshop --settle 2s --yes";

const CANARY_FILES: [(&str, &str); 2] = example!("canary": "canary.yaml", "web.yaml");
const CANARY_APPLY: &str = "apply web --app web -n web --settle 2s --yes";
const POD_LABELS: &str = "\n      labels: {app: web}";
/// Tells the simulated node to let the pods crash.
const CRASH: &str = "
      annotations:
        sandbox.windlass.dev/exit-code: '1'
        sandbox.windlass.dev/back-off: 200ms
        sandbox.windlass.dev/log: DATABASE_URL is not set";
const PAUSED: i32 = 3;
const WITHDRAWN: i32 = 4;

/// A Ctrl-C ends the running step too, and word of that can arrive first. A failure waits this long for its signal.
const SIGNAL_DELAY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub output: FormatArg,
}

pub fn run(args: Args) -> Outcome {
    let dir =
        tempfile::Builder::new().prefix("windlass-demo-").tempdir().map_err(cannot("make a temporary directory"))?;
    // Stops the sandbox and removes the directory even if this process is killed.
    let guard = Guard::new(&sandbox::own_program()?, dir.path()).map_err(sandbox::explain)?;
    heading("A real Kubernetes control plane, just for this demo");
    let demo = Demo { sandbox: sandbox::start(dir.path())?, format: args.output.format };
    let outcome = block_on(async {
        let play = async {
            let played = demo.play().await;
            if played.is_err() {
                sleep(SIGNAL_DELAY).await;
            }
            played
        };
        tokio::select! {
            biased;
            why = interruption() => Err(why)?,
            played = play => played?,
        }
        Ok(ExitCode::SUCCESS)
    });
    drop(guard);
    terminal::tell("\nThe sandbox is stopped and removed. `windlass sandbox up` starts one that stays.\n");
    outcome
}

struct Demo {
    sandbox: Sandbox,
    format: Format,
}

impl Demo {
    async fn play(&self) -> Result<(), Diagnostic> {
        let manifests = self.sandbox.dir().join(MANIFESTS);
        write_first_release(&manifests).map_err(cannot("write the example"))?;
        self.step("The first release: a migration hook, two waves, and a CRD with an instance", APPLY).await?;
        edit_for_second_release(&manifests).map_err(cannot("change the example"))?;
        self.step("A new image, a larger discount and one file less: what would that do?", PLAN).await?;
        self.step("The second release", APPLY).await?;
        self.step("Nothing is left to do", &format!("{PLAN} --exit-code")).await?;
        self.play_canaries().await
    }

    async fn play_canaries(&self) -> Result<(), Diagnostic> {
        let dir = self.sandbox.dir().join("web");
        let release = |version, pods| write_canary_release(&dir, version, pods).map_err(cannot("write the example"));
        release("1.0", "")?;
        self.step("Another app, with a Canary beside its Deployment. Its first release skips the steps", CANARY_APPLY)
            .await?;
        release("1.1", "")?;
        self.step_to(PAUSED, "A good release: it passes its smoke test, and stops at the manual pause", CANARY_APPLY)
            .await?;
        self.step("Where it stands", "status web -n web").await?;
        self.step("A promotion needs no sources", "promote web -n web --settle 2s").await?;
        release("1.2", CRASH)?;
        self.step_to(WITHDRAWN, "A bad release: its pods crash, and it is withdrawn", CANARY_APPLY).await
    }

    async fn step(&self, title: &str, arguments: &str) -> Result<(), Diagnostic> {
        self.step_to(0, title, arguments).await
    }

    async fn step_to(&self, exit_code: i32, title: &str, arguments: &str) -> Result<(), Diagnostic> {
        heading(title);
        terminal::tell(&format!("$ windlass {arguments}\n"));
        let status = self.windlass()?.args(arguments.split(' ')).args(self.format_flag()).status().await;
        match status.map_err(cannot("run windlass"))? {
            status if status.code() == Some(exit_code) => Ok(()),
            status => Err(Diagnostic::error(format!("the demo stopped: `windlass {arguments}` ended with {status}"))),
        }
    }

    /// This program, with nothing in its environment that could lead it to another cluster or through a proxy.
    fn windlass(&self) -> Result<Command, Diagnostic> {
        let mut command = Command::new(sandbox::own_program()?);
        for (name, _) in env::vars_os() {
            let upper = name.to_string_lossy().to_ascii_uppercase();
            if upper.starts_with("KUBE") || upper.starts_with("WINDLASS_") || upper.ends_with("_PROXY") {
                command.env_remove(name);
            }
        }
        let dir = self.sandbox.dir();
        command.env("KUBECONFIG", self.sandbox.kubeconfig());
        // The cache follows the first on Linux, and the second on macOS.
        command.env("XDG_CACHE_HOME", dir.join("cache")).env("HOME", dir);
        command.current_dir(dir).stdin(Stdio::null()).kill_on_drop(true);
        Ok(command)
    }

    fn format_flag(&self) -> Option<&str> {
        (self.format == Format::Json).then_some("--output=json")
    }
}

fn write_first_release(dir: &Path) -> io::Result<()> {
    fs::create_dir(dir)?;
    FILES.iter().try_for_each(|(name, text)| fs::write(dir.join(name), text))
}

fn edit_for_second_release(dir: &Path) -> io::Result<()> {
    for (name, text) in FILES {
        fs::write(dir.join(name), EDITS.iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new)))?;
    }
    fs::remove_file(dir.join(DROPPED))
}

fn write_canary_release(dir: &Path, version: &str, pod_metadata: &str) -> io::Result<()> {
    fs::create_dir_all(dir)?;
    CANARY_FILES.iter().try_for_each(|(name, text)| {
        let text = text.replace("web:1.0", &format!("web:{version}"));
        fs::write(dir.join(name), text.replace(POD_LABELS, &format!("{POD_LABELS}{pod_metadata}")))
    })
}

async fn interruption() -> Diagnostic {
    match crate::signals::take_over() {
        Ok([mut interrupt, mut terminate]) => {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            Diagnostic::error("the demo was interrupted")
        }
        Err(problem) => problem,
    }
}

fn heading(title: &str) {
    terminal::tell(&format!("\n{}\n", paint(STRONG, format!("# {title}"))));
}

fn cannot(action: &str) -> impl Fn(io::Error) -> Diagnostic {
    move |why| Diagnostic::error(format!("cannot {action}: {why}"))
}
