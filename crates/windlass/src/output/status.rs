//! An app's status in words.

use anstyle::Style;
use jiff::Timestamp;
use serde_json::{Value, json};
use windlass_deploy::fleet::{FleetApp, Sync, suspension_in_words};
use windlass_deploy::{AppStatus, AppSummary, DetailedStatus, ObjectStatus, PodStatus, State};
use windlass_fetch::git;
use windlass_health::Status;
use windlass_words::state;

use super::terminal::{BAD, GOOD, NOTABLE, STRONG, paint, printable};
use super::{canary, diagnostics, fleet, table};

const MOST_PODS: usize = 30;

/// What has been begun and not completed, in the words of `history`.
pub fn unfinished_work(summary: &AppSummary) -> Option<String> {
    if summary.state == State::Deleting {
        return Some("deletion unfinished".into());
    }
    Some(format!("revision {} {}", summary.pending_revision?, summary.pending_outcome?.name()))
}

pub fn style_of(health: Status) -> Style {
    match health {
        Status::Healthy => GOOD,
        Status::Suspended | Status::Progressing => NOTABLE,
        _ => BAD,
    }
}

/// The JSON of `status APP`: that of the app's objects, with what the fleet's row adds.
pub fn json(DetailedStatus { status, row, warnings }: &DetailedStatus) -> Value {
    let mut json = json!(status);
    let row = json!(row);
    for field in ["sync", "cause", "wantedCommit", "commit", "author", "subject", "images", "drift", "gate"] {
        json[field] = row[field].clone();
    }
    json["warnings"] = json!(warnings);
    json
}

pub fn text(DetailedStatus { status, row, warnings }: &DetailedStatus) -> String {
    let summary = &status.summary;
    let style = style_of(status.health);
    let mut revisions = Vec::from_iter(summary.revision.map(|number| format!("revision {number}")));
    revisions.extend(unfinished_work(summary));
    let name = paint(STRONG, &summary.app.name);
    let health = paint(style, status.health);
    let mut text = format!("{name} in {}: {health} ({})\n", summary.app.namespace, revisions.join(", "));
    if let Some(commit) = &row.commit {
        let note =
            row.author.as_ref().zip(row.subject.as_ref()).map(|(author, subject)| format!(" by {author}: {subject}"));
        text += &format!("Commit {}{}\n", git::abbreviate(commit), printable(note.unwrap_or_default()));
    }
    if let Some(repository) = &summary.agent {
        text += &format!("Managed by the agent of {}\n", printable(repository));
    }
    if let Some(suspended) = &summary.suspended {
        text += &format!("{}\n", paint(NOTABLE, format!("It is {}", suspension_in_words(suspended))));
    }
    if let Some(holder) = &status.locked_by {
        text += &format!("Locked by {}\n", printable(holder));
    }
    text.extend(warnings.iter().map(diagnostics::describe));
    text += &standing(row, status);
    if let Some(line) = row.gate_besides(row.state.cause.as_ref().map(|cause| cause.message.as_str())) {
        text += &format!("{} {}\n", paint(NOTABLE, "At the gate:"), printable(line));
    }
    for hook in &status.failed_hooks {
        text += &format!("{} {}\n", paint(BAD, "Failed:"), printable(&hook.message));
        text.extend(hook.evidence.iter().map(|line| format!("  {}\n", printable(line))));
    }
    text += &canary::status(status);
    let row = |object: &ObjectStatus| {
        let aside = if object.counts || object.health == Status::Healthy { "" } else { " (not counted)" };
        [windlass_words::name(&object.id, &summary.app), format!("{}{aside}", object.health), object.message.clone()]
    };
    text += &format!("\n{}", table::aligned(["OBJECT", "HEALTH", "MESSAGE"], status.objects.iter().map(row)));
    text += &pods(status);
    for object in status.objects.iter().filter(|object| !object.evidence.is_empty()) {
        text += &format!("\n{}\n", paint(STRONG, &object.id));
        text.extend(object.evidence.iter().map(|line| format!("  {}\n", printable(line))));
    }
    text
}

/// Why the app is not in sync, unless other lines say so.
fn standing(row: &FleetApp, status: &AppStatus) -> String {
    let sync = row.state.sync;
    let is_told = matches!(sync, Sync::Paused | Sync::Withdrawn | Sync::Releasing | Sync::Suspended)
        || (sync == Sync::Failed && !status.failed_hooks.is_empty());
    let Some(cause) = row.state.cause.as_ref().filter(|_| !is_told) else { return String::new() };
    let mut text = format!("{} {}\n", paint(fleet::style_of(sync), format!("{sync}:")), printable(&cause.message));
    // The objects' own evidence is fresher than that of a run which has failed.
    let has_evidence = sync == Sync::Failed && status.objects.iter().any(|object| !object.evidence.is_empty());
    text.extend(cause.details.iter().filter(|_| !has_evidence).map(|line| format!("  {}\n", printable(line))));
    text
}

fn pods(status: &AppStatus) -> String {
    let mut pods: Vec<_> = status.pods.iter().collect();
    if pods.is_empty() {
        return String::new();
    }
    pods.sort_by_key(|pod| std::cmp::Reverse(pod.health));
    let now = Timestamp::now();
    let row = |pod: &&PodStatus| {
        [
            pod.name.clone(),
            format!("{}/{}", pod.ready_containers, pod.containers),
            pod.phase.clone(),
            pod.restarts.to_string(),
            pod.created.map_or("-".into(), |time| state::age(time, now)),
            pod.message.clone(),
        ]
    };
    let header = ["POD", "READY", "PHASE", "RESTARTS", "AGE", "MESSAGE"];
    let mut text = format!("\n{}", table::aligned(header, pods.iter().take(MOST_PODS).map(row)));
    if pods.len() > MOST_PODS {
        text += &format!("and {} more; -o json lists them all\n", pods.len() - MOST_PODS);
    }
    text
}
