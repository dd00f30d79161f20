//! `windlass agent`: follows a git repository until it is stopped.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use windlass_agent::{LogLine, Notice, Settings};
use windlass_fetch::git;
use windlass_formats::parse_duration;
use windlass_manifest::Diagnostic;

use super::{Outcome, bind, block_on};
use crate::args::ClusterArgs;
use crate::output::terminal::{self, GOOD, NOTABLE, QUIET, paint, printable};
use crate::output::{self, Format, FormatArg};
use crate::signals;

/// No period is longer than this, so that its end can always be computed.
const LONGEST_PERIOD: Duration = Duration::from_secs(365 * 24 * 3600);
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
    #[arg(long, default_value = "5m", value_parser = parse_duration, value_name = "DURATION")]
    timeout: Duration,

    /// How long new pods must stay ready before a release counts as healthy, unless the project says
    #[arg(long, default_value = "10s", value_parser = parse_duration, value_name = "DURATION")]
    #[arg(env = "WINDLASS_SETTLE", hide_env_values = true)]
    settle: Duration,

    /// Where to serve /healthz, /readyz and /metrics [default: 127.0.0.1:9464, or a free port if that is taken]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,

    /// Where to take a forge's push hook, which makes every replica fetch at once. A hook has to prove that it knows WINDLASS_WEBHOOK_SECRET, which only a loopback address can do without
    #[arg(long, value_name = "IP:PORT", env = "WINDLASS_WEBHOOK_LISTEN", hide_env_values = true)]
    webhook_listen: Option<SocketAddr>,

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
    let period = parse_duration(text)?.min(LONGEST_PERIOD);
    if period.is_zero() { Err("it must be more than 0s".into()) } else { Ok(period) }
}

/// Checks the secret of the push hook. A hook that other machines can reach has to have one.
fn webhook_secret(given: Option<OsString>, address: Option<SocketAddr>) -> Result<Option<String>, Diagnostic> {
    let Some(address) = address else { return Ok(None) };
    let problem = match given.as_ref().map(|secret| secret.to_str().map(str::trim)) {
        None if address.ip().is_loopback() => return Ok(None),
        None => format!("a push hook at {address} needs WINDLASS_WEBHOOK_SECRET"),
        Some(None) => "WINDLASS_WEBHOOK_SECRET is not UTF-8".into(),
        Some(Some("")) => "WINDLASS_WEBHOOK_SECRET is empty".into(),
        Some(Some(secret)) => return Ok(Some(secret.into())),
    };
    Err(Diagnostic::error(problem).hint("set it to what `openssl rand -hex 32` prints, and give the forge the same"))
}

pub fn run(args: Args) -> Outcome {
    let Args {
        repo: repository,
        reference,
        path,
        interval,
        resync,
        timeout,
        settle,
        listen,
        webhook_listen,
        apps,
        targets,
        output,
        cluster,
    } = args;
    let webhook_secret = webhook_secret(std::env::var_os("WINDLASS_WEBHOOK_SECRET"), webhook_listen)?;
    let settings =
        Settings { repository, reference, path, interval, resync, timeout, settle, apps, targets, webhook_secret };
    let (socket, address) = bind(listen, DEFAULT_PORT, "--listen")?;
    let hook = webhook_listen.map(|address| bind(Some(address), 0, "--webhook-listen")).transpose()?;
    let (hook_socket, webhook) = hook.unzip();
    match output.format {
        Format::Json => terminal::print_json(&LogLine::Listening { address, webhook })?,
        Format::Text => {
            terminal::tell(&format!("Serving /healthz, /readyz and /metrics at http://{address}\n"));
            terminal::tell(&webhook.map(|address| format!("Taking pushes at http://{address}\n")).unwrap_or_default());
        }
    }
    block_on(async {
        let stop = signals::catch()?;
        let log = |notice: &Notice| log(notice, output.format);
        windlass_agent::run(settings, cluster.clusters(), socket, hook_socket, &log, stop).await?;
        Ok(ExitCode::SUCCESS)
    })
}

fn log(notice: &Notice, format: Format) {
    if format == Format::Json {
        // The agent does not stop because nobody reads its log.
        let _ = terminal::print_json(&LogLine::Notice(notice));
        return;
    }
    let Notice { time, reason, app, target, commit, message, diagnostics, .. } = notice;
    let style = if reason.is_warning() { NOTABLE } else { GOOD };
    let mut line = format!("{} {}", paint(QUIET, format!("{time:.3}")), paint(style, reason));
    if let Some(app) = app {
        line += &format!(" {app}");
    }
    if let Some(target) = target {
        line += &format!("/{target}");
    }
    if let Some(commit) = commit {
        line += &format!(" {}", git::abbreviate(commit));
    }
    terminal::tell(&format!("{line}: {}\n", printable(message)));
    output::report(diagnostics);
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use super::*;

    #[test]
    fn only_a_hook_on_loopback_goes_without_a_secret() {
        for (given, address, want) in [
            (None, "127.0.0.1:1", Ok(None)),
            (None, "[::1]:1", Ok(None)),
            (Some(&b"s3cret\n"[..]), "0.0.0.0:1", Ok(Some("s3cret"))),
            (None, "0.0.0.0:1", Err("a push hook at 0.0.0.0:1 needs WINDLASS_WEBHOOK_SECRET")),
            (Some(b" \n"), "127.0.0.1:1", Err("WINDLASS_WEBHOOK_SECRET is empty")),
            (Some(b"\xff"), "127.0.0.1:1", Err("WINDLASS_WEBHOOK_SECRET is not UTF-8")),
        ] {
            let got = webhook_secret(given.map(|bytes| OsString::from_vec(bytes.into())), address.parse().ok());
            assert_eq!(got.as_ref().map(Option::as_deref).map_err(|why| why.message.as_str()), want);
        }
    }
}
