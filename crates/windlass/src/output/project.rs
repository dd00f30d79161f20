//! A project's plan, and the results of its run, in words.

use windlass_deploy::{HeldEntry, Outcome, ProjectDocument, ProjectEntry, UnitOutcome, UnitResult};

use super::terminal::{BAD, STRONG, paint, printable};
use super::{plan, table};

pub fn text(document: &ProjectDocument) -> String {
    let mut text = String::new();
    for stage in document.plans.chunk_by(|a, b| a.stage == b.stage) {
        if has_stages(document) {
            text += &format!("{}\n", paint(STRONG.underline(), format!("Stage {}", stage[0].stage)));
        }
        for entry in stage {
            text += &match &entry.plan {
                Some(plan) if !plan::lines(plan).is_empty() => plan::text_as(&entry.name(), plan) + "\n",
                Some(_) => format!("{}: {}\n", paint(STRONG, entry.name()), entry_summary(entry)),
                None => format!("{}: {}\n", paint(STRONG, entry.name()), paint(BAD, entry_summary(entry))),
            };
        }
    }
    for HeldEntry { app, target, reason } in &document.held {
        let name = target.as_ref().map_or_else(|| app.clone(), |target| format!("{app}/{target}"));
        text += &format!("{}: Held, since {}.\n", paint(STRONG, name), printable(reason));
    }
    format!("{text}{}\n", summary(document))
}

pub fn has_stages(document: &ProjectDocument) -> bool {
    document.plans.first().map(|entry| entry.stage) != document.plans.last().map(|entry| entry.stage)
}

pub fn entry_summary(entry: &ProjectEntry) -> String {
    match &entry.plan {
        Some(plan) => plan::summary(plan),
        None if entry.unknown => "Not planned: it lacks something that it needs.".into(),
        None if entry.unreachable => "Not planned: its cluster cannot be reached.".into(),
        None => "Refused.".into(),
    }
}

pub fn summary(document: &ProjectDocument) -> String {
    let count = |is: fn(&ProjectEntry) -> bool| document.plans.iter().filter(|entry| is(entry)).count();
    let counts = [
        (count(ProjectEntry::has_changes), "with changes"),
        (count(|entry| entry.plan.is_some() && !entry.has_changes()), "unchanged"),
        (count(|entry| entry.plan.is_none() && !entry.unreachable), "refused"),
        (count(|entry| entry.unreachable && !entry.unknown), "unreachable"),
        (count(|entry| entry.unknown), "not planned"),
        (document.held.len(), "held"),
    ];
    let counts: Vec<_> = counts.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")).collect();
    if counts.is_empty() { "The project has no apps.".into() } else { format!("Project: {}.", counts.join(", ")) }
}

/// A table of how each unit has fared. It is empty if there was nothing to do anywhere.
pub fn results(results: &[UnitResult]) -> String {
    if results.iter().all(|result| result.outcome == UnitOutcome::Ran(Outcome::Succeeded) && !result.has_changed) {
        return String::new();
    }
    let row = |result: &UnitResult| {
        [result.stage.to_string(), result.app.clone(), result.target.clone().unwrap_or("-".into()), describe(result)]
    };
    let mut text = format!("\n{}", table::aligned(["STAGE", "APP", "TARGET", "RESULT"], results.iter().map(row)));
    if results.iter().any(|result| matches!(result.outcome, UnitOutcome::NotStarted { .. })) {
        text += &format!("{}: once that is mended, the same command goes on from here\n", paint(STRONG, "hint"));
    }
    text
}

fn describe(result: &UnitResult) -> String {
    match &result.outcome {
        UnitOutcome::Ran(Outcome::Succeeded) if result.is_deletion => "deleted".into(),
        UnitOutcome::Ran(Outcome::Succeeded) if !result.has_changed => "unchanged".into(),
        UnitOutcome::Ran(Outcome::Succeeded) => match result.revision {
            Some(number) => format!("applied revision {number}"),
            None => "applied".into(),
        },
        UnitOutcome::Ran(Outcome::Failed) => "failed".into(),
        UnitOutcome::Ran(Outcome::Interrupted) => "interrupted".into(),
        UnitOutcome::Ran(Outcome::Paused) => "paused: its canary waits for a promotion".into(),
        UnitOutcome::Ran(Outcome::Withdrawn) => "its canary was withdrawn".into(),
        UnitOutcome::Unreachable => "its cluster cannot be reached".into(),
        UnitOutcome::Unknown => "not planned".into(),
        UnitOutcome::NotStarted { reason } => format!("not started: {reason}"),
    }
}
