//! `windlass diff`: the plan, or two stored revisions, as a unified diff, with the exit codes of `kubectl diff`.

use std::process::ExitCode;

use serde_json::{Value, json};
use windlass_deploy::{ObjectDiff, RevisedObject};
use windlass_manifest::Diagnostic;
use windlass_plan::Action;
use windlass_words::diff::{Side, unified};

use super::{Outcome, block_on};
use crate::args::PlanArgs;
use crate::output::terminal::{self, BAD, GOOD, QUIET, STRONG, paint, printable};
use crate::output::{self, Format, FormatArg};

pub const TROUBLE: u8 = 2;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub output: FormatArg,

    /// Compare two stored revisions of the app that PATH then names. A single number is compared with the one before it
    #[arg(long, value_name = "A..B", value_parser = parse_revisions)]
    revision: Option<Revisions>,

    #[command(flatten)]
    plan: PlanArgs,
}

#[derive(Clone, Copy)]
struct Revisions {
    from: Option<u64>,
    to: u64,
}

fn parse_revisions(text: &str) -> Result<Revisions, String> {
    let number =
        |text: &str| text.parse().map_err(|_| "write two numbers from `windlass history`, such as 3..5".to_owned());
    match text.split_once("..") {
        Some((from, to)) => Ok(Revisions { from: Some(number(from)?), to: number(to)? }),
        None => Ok(Revisions { from: None, to: number(text)? }),
    }
}

pub fn run(args: Args) -> Outcome {
    block_on(diff(&args)).or_else(|problems| {
        output::report_failure(&problems, args.output.format);
        Ok(TROUBLE.into())
    })
}

async fn diff(args: &Args) -> Outcome {
    let (entries, is_whole) = match args.revision {
        Some(revisions) => (of_revisions(args, revisions).await?, true),
        None => of_plan(args).await?,
    };
    match args.output.format {
        Format::Json => terminal::print_json(&json!({"diffs": entries}))?,
        Format::Text => {
            let lines = entries.iter().filter_map(|entry| entry["diff"].as_str()).flat_map(str::lines);
            terminal::print_styled(&String::from_iter(lines.map(coloured)))?;
        }
    }
    if !is_whole {
        return Ok(TROUBLE.into());
    }
    Ok(if entries.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// An entry for each object that the plan changes, and whether every app has a plan.
async fn of_plan(args: &Args) -> Result<(Vec<Value>, bool), Vec<Diagnostic>> {
    let proposal = args.plan.preview().await?;
    let document = proposal.document();
    output::report_problems_of(&document);

    let mut entries = Vec::new();
    for ObjectDiff { unit, id, action, before, after } in proposal.diffs() {
        if action == Action::Unknown {
            terminal::tell(&format!("{} is left out: the credentials may not read enough to tell\n", printable(&id)));
        }
        let folder = unit.map(|unit| format!("/{unit}")).unwrap_or_default();
        let live = Side { directory: format!("live{folder}"), object: &before };
        let diff = unified(&id, &live, &Side { directory: format!("planned{folder}"), object: &after });
        if diff.is_empty() {
            continue;
        }
        let mut entry = json!({"object": id, "action": action, "diff": diff});
        if let Some(unit) = unit {
            entry["app"] = json!(unit.app);
            entry["target"] = json!(unit.target);
        }
        entries.push(entry);
    }
    Ok((entries, document.is_whole()))
}

async fn of_revisions(args: &Args, Revisions { from, to }: Revisions) -> Result<Vec<Value>, Vec<Diagnostic>> {
    let deployer = args.plan.subject.deployed_app(&args.plan.cluster).await?;
    let (from, revised) = deployer.revision_diff(from, to).await?;
    let mut entries = Vec::new();
    for RevisedObject { id, before, after } in &revised {
        let [old, new] =
            [(from, before), (to, after)].map(|(n, object)| Side { directory: format!("revision-{n}"), object });
        let action = match (before, after) {
            (None, _) => Action::Create,
            (_, None) => Action::Delete,
            _ => Action::Update,
        };
        entries.push(json!({"object": id, "action": action, "diff": unified(id, &old, &new)}));
    }
    entries.retain(|entry| entry["diff"] != "");
    Ok(entries)
}

fn coloured(line: &str) -> String {
    let line = match line.as_bytes() {
        [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] => paint(STRONG, line),
        [b'+', ..] => paint(GOOD, line),
        [b'-', ..] => paint(BAD, line),
        [b'@', ..] => paint(QUIET, line),
        _ => printable(line),
    };
    line + "\n"
}
