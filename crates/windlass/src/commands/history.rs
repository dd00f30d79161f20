//! `windlass history`: the revisions that an app keeps.

use std::process::ExitCode;

use serde_json::json;
use windlass_engine::RevisionSummary;
use windlass_fetch::git;
use windlass_plan::RevisionOutcome;

use super::{Outcome, block_on};
use crate::output::{Format, FormatArg, table, terminal};
use crate::target::{AppArgs, Place};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    app: AppArgs,

    #[command(flatten)]
    pub output: FormatArg,
}

pub fn run(args: Args) -> Outcome {
    let show = async |place: &Place| {
        let revisions = windlass_engine::history(&place.cluster, &place.app).await?;
        match args.output.format {
            Format::Json => terminal::print_json(&place.json(&json!({"app": place.app, "revisions": revisions}))),
            Format::Text => {
                let header = ["REVISION", "STARTED", "USER", "COMMIT", "OUTCOME", "NOTE"];
                terminal::print_styled(&(place.heading() + &table::aligned(header, revisions.iter().map(row))))
            }
        }
    };
    block_on(async { args.app.at_each(show).await.map(|()| ExitCode::SUCCESS) })
}

fn row(revision: &RevisionSummary) -> [String; 6] {
    let outcome = match revision.outcome {
        RevisionOutcome::Healthy => "healthy",
        RevisionOutcome::Applied => "applied",
        RevisionOutcome::Failed => "failed",
        RevisionOutcome::Unfinished => "unfinished",
    };
    let notes =
        [revision.current.then(|| "current".into()), revision.rollback_to.map(|it| format!("rollback to {it}"))];
    [
        revision.revision.to_string(),
        format!("{:.0}", revision.started),
        revision.user.clone().unwrap_or_else(|| "-".into()),
        revision.commit.as_deref().map_or_else(|| "-".into(), git::abbreviate),
        outcome.into(),
        notes.into_iter().flatten().collect::<Vec<String>>().join(", "),
    ]
}
