//! `windlass diff`: the plan as a unified diff, with the exit codes of `kubectl diff`.

use std::process::ExitCode;

use serde_json::json;
use similar::TextDiff;
use windlass_manifest::{Node, ObjectId, yaml};
use windlass_plan::{Action, Plan, Step};

use super::{Outcome, block_on};
use crate::output::terminal::{self, BAD, GOOD, QUIET, STRONG, paint, printable};
use crate::output::{self, Format, FormatArg};
use crate::target::PlanArgs;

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
    let (planned, _) = args.plan.prepare(true).await?.plan().await?;
    let plan = &planned.plan;
    output::report(&plan.warnings);
    for step in plan.steps().filter(|step| step.action == Action::Unknown) {
        terminal::tell(&format!("{} is left out: the credentials may not read enough to tell\n", printable(&step.id)));
    }
    let diffs: Vec<_> =
        plan.steps().map(|step| (step, unified(plan, step))).filter(|(_, text)| !text.is_empty()).collect();
    if args.output.format == Format::Json {
        let entry = |(step, text): &(&Step, String)| json!({"object": step.id, "action": step.action, "diff": text});
        terminal::print_json(&json!({"diffs": diffs.iter().map(entry).collect::<Vec<_>>()}))?;
    } else {
        terminal::print_styled(&diffs.iter().flat_map(|(_, text)| text.lines()).map(coloured).collect::<String>())?;
    }
    Ok(if diffs.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn unified(plan: &Plan, step: &Step) -> String {
    let [before, after] = plan.versions(step);
    let ObjectId { group, kind, namespace, name } = &step.id;
    let parts = [group, kind, namespace, name].map(|part| part.as_str()).into_iter().filter(|part| !part.is_empty());
    let file = parts.collect::<Vec<_>>().join(".");
    let side = |object: Option<Node>, directory| match object {
        Some(object) => (yaml::write_all(&[object]), format!("{directory}/{file}")),
        None => (String::new(), "/dev/null".into()),
    };
    let ((old, old_name), (new, new_name)) = (side(before, "live"), side(after, "planned"));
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
