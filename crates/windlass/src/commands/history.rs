//! `windlass history`: the revisions that an app keeps.

use std::process::ExitCode;

use serde_json::json;
use windlass_engine::RevisionSummary;
use windlass_plan::RevisionOutcome;

use super::{Outcome, block_on};
use crate::commit;
use crate::output::{Format, FormatArg, table, terminal};
use crate::target::ClusterArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The app's name
    app: String,

    #[command(flatten)]
    pub output: FormatArg,

    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: Args) -> Outcome {
    block_on(async {
        let cluster = args.cluster.connect().await?;
        let app = args.cluster.app(&args.app, &cluster)?;
        let revisions = windlass_engine::history(&cluster, &app).await?;
        match args.output.format {
            Format::Json => terminal::print_json(&json!({"app": app, "revisions": revisions}))?,
            Format::Text => {
                let header = ["REVISION", "STARTED", "USER", "COMMIT", "OUTCOME", "NOTE"];
                terminal::print_styled(&table::aligned(header, revisions.iter().map(row)))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    })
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
        revision.commit.as_deref().map_or_else(|| "-".into(), commit::abbreviate),
        outcome.into(),
        notes.into_iter().flatten().collect::<Vec<String>>().join(", "),
    ]
}
