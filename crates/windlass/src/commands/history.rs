//! `windlass history`: the revisions that an app keeps.

use serde_json::json;
use windlass_deploy::RevisionSummary;
use windlass_fetch::git;
use windlass_words::state;

use super::{Outcome, block_on};
use crate::args::AppArgs;
use crate::output::{FormatArg, table, targets};

const MOST_IMAGES: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    app: AppArgs,

    #[command(flatten)]
    pub output: FormatArg,
}

pub fn run(args: Args) -> Outcome {
    const HEADER: [&str; 9] =
        ["REVISION", "STARTED", "USER", "COMMIT", "OUTCOME", "NOTE", "IMAGES", "AUTHOR", "SUBJECT"];
    block_on(async {
        targets::print(
            args.app.deployer().await?.history().await,
            args.output.format,
            |app, revisions| json!({"app": app, "revisions": revisions}),
            |_, revisions| table::aligned(HEADER, revisions.iter().map(row)),
        )
    })
}

fn row(revision: &RevisionSummary) -> [String; 9] {
    let mut notes = Vec::new();
    if revision.current {
        notes.push("current".to_owned());
    }
    if let Some(number) = revision.rollback_to {
        notes.push(format!("rollback to {number}"));
    }
    notes.extend(revision.approved_by.iter().map(|user| format!("approved by {user}")));
    let changes = &revision.changed_images;
    let mut images: Vec<_> = changes.iter().take(MOST_IMAGES).map(state::image_change).collect();
    images.extend((changes.len() > MOST_IMAGES).then(|| format!("and {} more", changes.len() - MOST_IMAGES)));
    [
        revision.revision.to_string(),
        format!("{:.0}", revision.started),
        revision.user.clone().unwrap_or_else(|| "-".into()),
        revision.commit.as_deref().map_or_else(|| "-".into(), git::abbreviate),
        revision.outcome.name().into(),
        notes.join(", "),
        images.join(", "),
        revision.author.clone().unwrap_or_default(),
        revision.subject.clone().unwrap_or_default(),
    ]
}
