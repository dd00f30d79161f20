//! `windlass diff`: the plan as a unified diff, with the exit codes of `kubectl diff`.

use std::process::ExitCode;

use serde_json::json;
use similar::TextDiff;
use windlass_deploy::ObjectDiff;
use windlass_manifest::{Node, ObjectId, yaml};
use windlass_plan::Action;

use super::{Outcome, block_on};
use crate::args::PlanArgs;
use crate::output::terminal::{self, BAD, GOOD, QUIET, STRONG, paint, printable};
use crate::output::{self, Format, FormatArg};

pub const TROUBLE: u8 = 2;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub output: FormatArg,

    #[command(flatten)]
    plan: PlanArgs,
}

pub fn run(args: Args) -> Outcome {
    block_on(diff(&args)).or_else(|problems| {
        output::report_failure(&problems, args.output.format);
        Ok(TROUBLE.into())
    })
}

async fn diff(args: &Args) -> Outcome {
    let proposal = args.plan.preview().await?;
    let document = proposal.document();
    output::report_problems_of(&document);

    let mut text = String::new();
    let mut entries = Vec::new();
    for object in proposal.diffs() {
        if object.action == Action::Unknown {
            let id = printable(&object.id);
            terminal::tell(&format!("{id} is left out: the credentials may not read enough to tell\n"));
        }
        let diff = unified(&object);
        if diff.is_empty() {
            continue;
        }
        text.extend(diff.lines().map(coloured));
        let mut entry = json!({"object": object.id, "action": object.action, "diff": diff});
        if let Some(unit) = object.unit {
            entry["app"] = json!(unit.app);
            entry["target"] = json!(unit.target);
        }
        entries.push(entry);
    }
    match args.output.format {
        Format::Json => terminal::print_json(&json!({"diffs": entries}))?,
        Format::Text => terminal::print_styled(&text)?,
    }
    if !document.is_whole() {
        return Ok(TROUBLE.into());
    }
    Ok(if entries.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn unified(ObjectDiff { unit, id, before, after, .. }: &ObjectDiff) -> String {
    let ObjectId { group, kind, namespace, name } = id;
    let parts = [group, kind, namespace, name].map(|part| part.as_str()).into_iter().filter(|part| !part.is_empty());
    let file = parts.collect::<Vec<_>>().join(".");
    let folder = unit.map(|unit| format!("{unit}/")).unwrap_or_default();
    let side = |object: &Option<Node>, directory| match object {
        Some(object) => (yaml::write_all([object]), format!("{directory}/{folder}{file}")),
        None => (String::new(), "/dev/null".into()),
    };
    let (old, old_name) = side(before, "live");
    let (new, new_name) = side(after, "planned");
    TextDiff::from_lines(&old, &new).unified_diff().header(&old_name, &new_name).to_string()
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
