//! States as words with a colour and a shape, and small facts such as ages and commits.

use jiff::Timestamp;
use maud::{Markup, html};
use windlass_deploy::fleet::{FleetApp, Place, Sync};
use windlass_fetch::git::abbreviate;
use windlass_health::Status;
use windlass_rollout::analysis::Verdict;
use windlass_words::{printable, state};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tone {
    Bad,
    Warn,
    Busy,
    Good,
    Quiet,
    Plain,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Bad => "bad",
            Self::Warn => "warn",
            Self::Busy => "busy",
            Self::Good => "good",
            Self::Quiet => "quiet",
            Self::Plain => "plain",
        }
    }

    pub fn of_verdict(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Successful => Self::Good,
            Verdict::Inconclusive | Verdict::Error => Self::Warn,
            Verdict::Failed => Self::Bad,
        }
    }
}

pub(crate) fn badge(tone: Tone, text: &str) -> Markup {
    html! { span.badge.(tone.class()) { (text) } }
}

fn of_health(health: Status) -> (Tone, &'static str) {
    match health {
        Status::Healthy => (Tone::Good, "Healthy"),
        Status::Suspended => (Tone::Warn, "Suspended"),
        Status::Progressing => (Tone::Busy, "Progressing"),
        Status::Missing => (Tone::Bad, "Missing"),
        Status::Degraded => (Tone::Bad, "Degraded"),
        Status::Unknown => (Tone::Quiet, "Unknown"),
    }
}

pub(crate) fn health(health: Status) -> Markup {
    let (tone, text) = of_health(health);
    badge(tone, text)
}

/// A row's one state in plain words. Health speaks where it is the worse news.
pub(crate) fn state_of(row: &FleetApp) -> (Tone, &'static str) {
    match row.state.sync {
        Sync::Failed => (Tone::Bad, "Failed"),
        Sync::Refused => (Tone::Bad, "Refused"),
        Sync::Withdrawn => (Tone::Bad, "Withdrawn"),
        Sync::RolledBack => (Tone::Bad, "Rolled back"),
        _ if row.is_ailing() => (Tone::Bad, if row.health == Status::Missing { "Missing" } else { "Degraded" }),
        Sync::Unknown => (Tone::Warn, "Unknown"),
        Sync::Unfinished => (Tone::Warn, "Unfinished"),
        Sync::Paused => (Tone::Warn, "Paused"),
        Sync::AwaitingApproval => (Tone::Warn, "Needs approval"),
        Sync::Drifted => (Tone::Warn, "Drifted"),
        Sync::OutOfSync => (Tone::Warn, "Out of sync"),
        Sync::Suspended => (Tone::Warn, "Suspended"),
        Sync::Releasing => (Tone::Busy, "Releasing"),
        Sync::Soaking => (Tone::Busy, "Soaking"),
        Sync::Waiting => (Tone::Busy, "Waiting"),
        Sync::Deleting => (Tone::Busy, "Deleting"),
        Sync::NotDeployed => (Tone::Quiet, "Not deployed"),
        Sync::Loading => (Tone::Quiet, "Loading"),
        Sync::Synced if row.is_healthy() => of_health(Status::Healthy),
        Sync::Synced => of_health(row.health),
    }
}

pub(crate) fn state(row: &FleetApp) -> Markup {
    let (tone, text) = state_of(row);
    badge(tone, text)
}

/// The target, or else the namespace.
pub(crate) fn place_name(place: &Place) -> &str {
    place.target.as_deref().unwrap_or(&place.app.namespace)
}

pub(crate) fn full_name(place: &Place) -> String {
    format!("{} {} {}", place.app.name, if place.target.is_some() { "at" } else { "in" }, place_name(place))
}

pub(crate) fn ago(time: Timestamp) -> Markup {
    let exact = format!("{time:.0}");
    html! { time datetime=(exact) title=(exact) { (state::age(time, Timestamp::now())) " ago" } }
}

pub(crate) fn commit(commit: &str) -> Markup {
    html! { code title=(commit) { (abbreviate(commit)) } }
}

pub(crate) fn commit_with(id: &str, subject: Option<&str>, author: Option<&str>) -> Markup {
    html! {
        (commit(id)) " " (clipped(subject.unwrap_or_default(), 120))
        @if let Some(author) = author { span.aside { " · " (author) } }
    }
}

/// A line without the colours of a terminal, and cut where it would spoil its view.
pub(crate) fn clipped(text: &str, most: usize) -> String {
    let text = &printable(anstream::adapter::strip_str(text));
    text.char_indices().nth(most).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}
