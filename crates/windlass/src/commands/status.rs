//! `windlass status`: an app's revision, and the health of each of its objects.

use std::process::ExitCode;

use windlass_engine::{AppStatus, ObjectStatus};
use windlass_health::Status;

use super::{Outcome, block_on};
use crate::output::terminal::{self, BAD, GOOD, NOTABLE, STRONG, paint, printable};
use crate::output::{Format, FormatArg, canary, plan, table};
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
        let mask = windlass_plan::NameMask::default();
        let status = windlass_engine::status(&place.cluster.masking(&mask), &place.app).await?.masked(&mask);
        match args.output.format {
            Format::Json => terminal::print_json(&place.json(&status)),
            Format::Text => terminal::print_styled(&(place.heading() + &text(&status))),
        }
    };
    block_on(async { args.app.at_each(show).await.map(|()| ExitCode::SUCCESS) })
}

fn text(status: &AppStatus) -> String {
    let summary = &status.summary;
    let style = match status.health {
        Status::Healthy => GOOD,
        Status::Suspended | Status::Progressing => NOTABLE,
        _ => BAD,
    };
    let revision = summary.revision.map(|number| format!("revision {number}, ")).unwrap_or_default();
    let (name, health, state) =
        (paint(STRONG, &summary.app.name), paint(style, status.health), super::list::state(summary));
    let mut text = format!("{name} in {}: {health} ({revision}{state})\n", summary.app.namespace);
    if let Some(repository) = &summary.agent {
        text += &format!("Managed by the agent of {}\n", printable(repository));
    }
    if let Some(suspension) = &summary.suspended {
        text += &format!("{}\n", paint(NOTABLE, format!("It is {}", super::suspension::describe(suspension))));
    }
    if let Some(holder) = &status.locked_by {
        text += &format!("Locked by {}\n", printable(holder));
    }
    text += &canary::status(status);
    let row = |object: &ObjectStatus| {
        let aside = if object.counts || object.health == Status::Healthy { "" } else { " (not counted)" };
        [plan::name(&object.id, &summary.app), format!("{}{aside}", object.health), object.message.clone()]
    };
    text += &format!("\n{}", table::aligned(["OBJECT", "HEALTH", "MESSAGE"], status.objects.iter().map(row)));
    for object in status.objects.iter().filter(|object| !object.evidence.is_empty()) {
        text += &format!("\n{}\n", paint(STRONG, &object.id));
        text.extend(object.evidence.iter().map(|line| format!("  {}\n", printable(line))));
    }
    text
}
