//! A project's plan, and the results of its run, in words.

use windlass_deploy::{GateDocument, Outcome, ProjectDocument, ProjectEntry, UnitOutcome, UnitResult};

use crate::plan;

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
    // A ref may hold any text, and this line goes into Markdown too.
    let since = document.since.as_ref().map(|since| (since.commit.get(..10).unwrap_or_default(), since.left_out));
    match (counts.join(", ").as_str(), since) {
        ("", Some((commit, _))) => format!("No app of this run has changed since {commit}, so none was planned."),
        ("", None) if document.narrowed => "No app is planned.".into(),
        ("", None) => "The project has no apps.".into(),
        (counts, Some((commit, left_out @ 1..))) => {
            format!("Project: {counts}. Left out: {left_out} with the same inputs as at {commit}.")
        }
        (counts, _) => format!("Project: {counts}."),
    }
}

/// What the release of an entry waits for before it begins.
pub fn gate(entry: &ProjectEntry) -> Option<String> {
    let GateDocument { soak_seconds, needs_approval } = entry.gate?;
    let soak = length(soak_seconds);
    Some(match (soak_seconds > 0, needs_approval) {
        (true, true) => {
            format!("Its stage takes only an approved release, once the stage before has been healthy for {soak}.")
        }
        (true, false) => format!("Its stage takes a release once the stage before has been healthy for {soak}."),
        (false, _) => "Its stage takes only an approved release.".into(),
    })
}

/// Says it as in `1d 12h`, in the units of `soak`.
fn length(seconds: u64) -> String {
    let parts = [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let parts: Vec<_> =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect();
    parts.join(" ")
}

/// How one unit has fared.
pub fn result(result: &UnitResult) -> String {
    match &result.outcome {
        UnitOutcome::Ran(Outcome::Succeeded) if result.is_deletion => "deleted".into(),
        UnitOutcome::Ran(Outcome::Succeeded) if !result.has_changed => "unchanged".into(),
        UnitOutcome::Ran(Outcome::Succeeded) => match result.revision {
            Some(number) => format!("applied revision {number}"),
            None => "applied".into(),
        },
        UnitOutcome::Ran(Outcome::Failed) => "failed".into(),
        UnitOutcome::Ran(Outcome::Interrupted) => "interrupted".into(),
        UnitOutcome::Ran(Outcome::Paused) if result.awaits_approval => "paused: it waits for an approval".into(),
        UnitOutcome::Ran(Outcome::Paused) => "paused: its canary waits for a promotion".into(),
        UnitOutcome::Ran(Outcome::Withdrawn) => "its canary was withdrawn".into(),
        UnitOutcome::Unreachable => "its cluster cannot be reached".into(),
        UnitOutcome::Unknown => "not planned".into(),
        UnitOutcome::NotStarted { reason } => format!("not started: {reason}"),
    }
}
