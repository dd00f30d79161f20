//! `windlass agent`: follows a git repository until it is stopped.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;
use windlass_agent::{Listener, Notice, Settings};
use windlass_fetch::git;
use windlass_manifest::Diagnostic;

use super::execution::parse_timeout;
use super::{Outcome, block_on};
use crate::output::terminal::{self, GOOD, NOTABLE, QUIET, paint, printable};
use crate::output::{self, Format, FormatArg};
use crate::signals::Signals;
use crate::target::ClusterArgs;

const DEFAULT_PORT: u16 = 9464;

#[derive(clap::Args)]
pub struct Args {
    /// The repository, as git takes it
    #[arg(long, value_name = "URL", env = "WINDLASS_REPO", hide_env_values = true)]
    repo: String,

    /// A branch, a tag or a commit
    #[arg(long = "ref", value_name = "REF", env = "WINDLASS_REF", hide_env_values = true, default_value = "HEAD")]
    reference: String,

    /// The directory of windlass.yaml in the repository, or the project's file
    #[arg(long, value_name = "DIR", env = "WINDLASS_PATH", hide_env_values = true, default_value = ".")]
    path: PathBuf,

    /// How often to look for a new commit
    #[arg(long, default_value = "1m", value_parser = parse_period, value_name = "DURATION")]
    #[arg(env = "WINDLASS_INTERVAL", hide_env_values = true)]
    interval: Duration,

    /// How often to render and plan an app though nothing is known to have changed
    #[arg(long, default_value = "1h", value_parser = parse_period, value_name = "DURATION")]
    resync: Duration,

    /// How long the run of an app may wait in all, unless the project says
    #[arg(long, default_value = "5m", value_parser = parse_timeout, value_name = "DURATION")]
    timeout: Duration,

    /// Where to serve /healthz, /readyz and /metrics [default: 127.0.0.1:9464, or a free port if that is taken]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,

    /// Only this app. Where there is no windlass.yaml, the name under which the directory is deployed
    #[arg(long = "app", value_name = "NAME", value_delimiter = ',')]
    apps: Vec<String>,

    /// Only this target
    #[arg(long = "target", value_name = "NAME", value_delimiter = ',')]
    targets: Vec<String>,

    #[command(flatten)]
    pub output: FormatArg,

    #[command(flatten)]
    cluster: ClusterArgs,
}

fn parse_period(text: &str) -> Result<Duration, String> {
    let period = parse_timeout(text)?;
    if period.is_zero() { Err("it must be more than 0s".into()) } else { Ok(period) }
}

pub fn run(args: Args) -> Outcome {
    let Args { repo: repository, reference, path, interval, resync, timeout, listen, apps, targets, output, cluster } =
        args;
    let settings = Settings { repository, reference, path, interval, resync, timeout, apps, targets };
    let (socket, address) = bind(listen)?;
    match output.format {
        Format::Json => terminal::print_json(&json!({"event": "listening", "address": address}))?,
        Format::Text => terminal::tell(&format!("Serving /healthz, /readyz and /metrics at http://{address}\n")),
    }
    block_on(async {
        let signals = Signals::catch()?;
        windlass_agent::run(settings, cluster.clusters(), socket, &Log(output.format), signals.first()).await?;
        Ok(ExitCode::SUCCESS)
    })
}

fn bind(given: Option<SocketAddr>) -> Result<(TcpListener, SocketAddr), Diagnostic> {
    let addresses =
        given.map_or([DEFAULT_PORT, 0].map(|port| (Ipv4Addr::LOCALHOST, port).into()).into(), |it| vec![it]);
    let bound =
        TcpListener::bind(&addresses[..]).and_then(|socket| socket.local_addr().map(|address| (socket, address)));
    bound.map_err(|why| Diagnostic::error(format!("cannot listen at {}: {why}", addresses[0])).hint("change --listen"))
}

struct Log(Format);

impl Listener for Log {
    fn hear(&self, notice: &Notice) {
        if self.0 == Format::Json {
            let mut line = json!(notice);
            line["event"] = "notice".into();
            // The agent does not stop because nobody reads its log.
            return drop(terminal::print_json(&line));
        }
        let Notice { time, reason, app, target, commit, message, diagnostics } = notice;
        let reason = paint(if reason.is_warning() { NOTABLE } else { GOOD }, format!("{reason:?}"));
        let unit = [app, target].into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join("/");
        let subject = [unit, commit.as_deref().map(git::abbreviate).unwrap_or_default()];
        let subject: String = subject.iter().filter(|word| !word.is_empty()).map(|word| format!(" {word}")).collect();
        terminal::tell(&format!("{} {reason}{subject}: {}\n", paint(QUIET, format!("{time:.3}")), printable(message)));
        output::report(diagnostics);
    }

    fn concealed(&self, text: &str) -> String {
        terminal::concealed(text).into()
    }

    fn conceal(&self, values: BTreeSet<String>) {
        terminal::conceal(values);
    }
}
