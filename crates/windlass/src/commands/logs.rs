//! `windlass logs`: the logs of an app's pods and hooks, with secret values masked.

use std::process::ExitCode;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, select_all};
use serde_json::json;
use windlass_deploy::{AtTarget, LogItem, LogLine, LogOptions};
use windlass_formats::parse_duration;
use windlass_manifest::Diagnostic;

use super::{Outcome, block_on};
use crate::args::AppArgs;
use crate::output::terminal::{self, QUIET, paint, printable};
use crate::output::{self, Format, FormatArg};

const DEFAULT_TAIL: u64 = 1000;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    app: AppArgs,

    /// Keep running, and print each new line, also of new pods
    #[arg(short, long)]
    follow: bool,

    /// Only the lines of this much time, such as 10m
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    since: Option<Duration>,

    /// Only the last N lines of each container [default: 1000, or all with --since]
    #[arg(long, value_name = "N")]
    tail: Option<u64>,

    /// The run before each container's last restart
    #[arg(short, long, conflicts_with = "follow")]
    previous: bool,

    /// Only the pod of this name, or the pods of the app's object of this name
    #[arg(long, value_name = "NAME")]
    pod: Option<String>,

    /// Only the containers of this name
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,

    /// Print each line's time
    #[arg(long)]
    timestamps: bool,

    #[command(flatten)]
    pub output: FormatArg,
}

pub fn run(args: Args) -> Outcome {
    let Args { follow, since, previous, .. } = args;
    let tail = args.tail.or(since.is_none().then_some(DEFAULT_TAIL));
    let options =
        LogOptions { follow, since, tail, previous, pod: args.pod.clone(), container: args.container.clone() };
    block_on(async {
        let mut problems = Vec::new();
        let mut streams = Vec::new();
        for answer in args.app.deployer().await?.logs(&options).await {
            match answer {
                Ok(AtTarget { app, value }) => streams.push(value.map(move |item| (app.target.clone(), item))),
                Err(why) => problems.push(why),
            }
        }
        // The problems are told at once, since the other targets may be followed for hours.
        output::report(&problems);
        let mut has_failed = !problems.is_empty();
        let mut items = select_all(streams).boxed();
        if !follow {
            // Each target's lines are in the order of time already, but not those of several.
            let mut all: Vec<_> = items.collect().await;
            all.sort_by_key(|(_, item)| if let Ok(LogItem::Line(line)) = item { line.time } else { None });
            items = stream::iter(all).boxed();
        }
        while let Some((target, item)) = items.next().await.filter(|_| !terminal::is_closed()) {
            let about_target =
                |it: Diagnostic| target.iter().fold(it, |it, name| it.note(format!("at the target {name}")));
            match item {
                Ok(LogItem::Line(line)) => print(&args, target.as_deref(), &line)?,
                Ok(LogItem::Warning(warning)) => output::report(&[about_target(warning)]),
                Err(why) => {
                    has_failed = true;
                    output::report_failure(&[about_target(why)], args.output.format);
                }
            }
        }
        Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    })
}

fn print(args: &Args, target: Option<&str>, line: &LogLine) -> Result<(), Diagnostic> {
    if args.output.format == Format::Json {
        let mut json = json!(line);
        json["target"] = json!(target);
        return terminal::print_json(&json);
    }
    let target = target.map(|target| format!("{target} ")).unwrap_or_default();
    let time = line.time.filter(|_| args.timestamps).map(|time| format!(" {time:.3}")).unwrap_or_default();
    let source = paint(QUIET, format!("[{target}{}/{}]{time}", line.pod, line.container));
    terminal::print_styled(&format!("{source} {}\n", printable(&line.text)))
}
