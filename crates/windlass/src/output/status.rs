//! An app's status in words.

use windlass_deploy::{AppStatus, AppSummary, ObjectStatus, State};
use windlass_health::Status;
use windlass_plan::Suspension;

use super::terminal::{BAD, GOOD, NOTABLE, STRONG, paint, printable};
use super::{canary, line, table};

/// What has been begun and not completed, in the words of `history`.
pub fn unfinished_work(summary: &AppSummary) -> Option<String> {
    if summary.state == State::Deleting {
        return Some("deletion unfinished".into());
    }
    Some(format!("revision {} {}", summary.pending_revision?, summary.pending_outcome?.name()))
}

pub fn suspension(Suspension { by, reason, since }: &Suspension) -> String {
    let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("suspended by {by} since {since:.0}{reason}")
}

pub fn text(status: &AppStatus) -> String {
    let summary = &status.summary;
    let style = match status.health {
        Status::Healthy => GOOD,
        Status::Suspended | Status::Progressing => NOTABLE,
        _ => BAD,
    };
    let mut revisions = Vec::from_iter(summary.revision.map(|number| format!("revision {number}")));
    revisions.extend(unfinished_work(summary));
    let name = paint(STRONG, &summary.app.name);
    let health = paint(style, status.health);
    let mut text = format!("{name} in {}: {health} ({})\n", summary.app.namespace, revisions.join(", "));
    if let Some(repository) = &summary.agent {
        text += &format!("Managed by the agent of {}\n", printable(repository));
    }
    if let Some(suspended) = &summary.suspended {
        text += &format!("{}\n", paint(NOTABLE, format!("It is {}", suspension(suspended))));
    }
    if let Some(holder) = &status.locked_by {
        text += &format!("Locked by {}\n", printable(holder));
    }
    for hook in &status.failed_hooks {
        text += &format!("{} {}\n", paint(BAD, "Failed:"), printable(&hook.message));
        text.extend(hook.evidence.iter().map(|line| format!("  {}\n", printable(line))));
    }
    text += &canary::status(status);
    let row = |object: &ObjectStatus| {
        let aside = if object.counts || object.health == Status::Healthy { "" } else { " (not counted)" };
        [line::name(&object.id, &summary.app), format!("{}{aside}", object.health), object.message.clone()]
    };
    text += &format!("\n{}", table::aligned(["OBJECT", "HEALTH", "MESSAGE"], status.objects.iter().map(row)));
    for object in status.objects.iter().filter(|object| !object.evidence.is_empty()) {
        text += &format!("\n{}\n", paint(STRONG, &object.id));
        text.extend(object.evidence.iter().map(|line| format!("  {}\n", printable(line))));
    }
    text
}
