//! One app at one target, as `status` and the page list it. Its JSON is a public format.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use windlass_engine::fleet::{AppState, Deployment};
use windlass_health::Status;
use windlass_plan::{App, WaitingRelease};

use super::standing::{Facts, Standing, Sync, is_ailing};
use crate::Drift;

/// Where a row's app is, and what its project calls that.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Place {
    #[serde(flatten)]
    pub app: App,
    pub target: Option<String>,
    pub stage: Option<i64>,
    /// The context, as the project or the flag names it. It is `None` for the current one.
    pub context: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FleetApp {
    #[serde(flatten)]
    pub place: Place,
    pub health: Status,
    /// One line on the object that needs most attention.
    pub trouble: Option<String>,
    #[serde(flatten)]
    pub state: Standing,
    pub needs_attention: bool,
    /// The newest revision that was completed, and its commit.
    pub revision: Option<u64>,
    pub commit: Option<String>,
    pub author: Option<String>,
    pub subject: Option<String>,
    pub images: BTreeSet<String>,
    /// When the newest revision began.
    pub updated: Option<Timestamp>,
    pub drift: Vec<Drift>,
    /// The release that waits at the gate of its stage.
    pub gate: Option<WaitingRelease>,
    /// One line on that release.
    #[serde(skip)]
    pub(super) gate_cause: Option<String>,
    /// What would keep the agent from carrying that release out.
    #[serde(skip)]
    pub(crate) gate_hold: Option<String>,
    /// The row is as it was last seen, since its cluster is away.
    pub is_stale: bool,
    #[serde(skip)]
    pub(super) known: Option<Arc<AppState>>,
}

impl FleetApp {
    /// The row of an app of which nothing more is known than its standing.
    pub(super) fn bare(place: Place, state: Standing) -> Self {
        let is_unknown = matches!(state.sync, Sync::Unknown | Sync::Loading);
        let (trouble, revision, commit, author, subject, images, updated, drift, gate, known) = Default::default();
        Self {
            place,
            health: if is_unknown { Status::Unknown } else { Status::Missing },
            needs_attention: state.sync.needs_person(),
            state,
            is_stale: false,
            trouble,
            revision,
            commit,
            author,
            subject,
            images,
            updated,
            drift,
            gate,
            gate_cause: None,
            gate_hold: None,
            known,
        }
    }

    pub(super) fn of(mut place: Place, known: Option<&Arc<AppState>>, facts: &Facts, now: Timestamp) -> Self {
        if let Some(Err(why)) = known.map(|known| &known.deployment) {
            return Self::bare(place, Standing::because(Sync::Unknown, why));
        }
        if place.stage.is_none() {
            let of_record = facts.deployment.map(|it| (it.target.clone(), it.stage));
            let of_gate = facts.gate.map(|it| (it.target.clone(), Some(it.stage)));
            (place.target, place.stage) = of_gate.or(of_record).unwrap_or_default();
        }
        let bare = Self::bare(place, Standing::of(facts, now));
        let is_stuck = facts.gate.and_then(WaitingRelease::soak_trouble).is_some_and(|trouble| trouble.is_rollback);
        let row = Self {
            gate: facts.gate.cloned(),
            gate_cause: facts.gate.and_then(|release| Some(Standing::at_gate(release, now).cause?.message)),
            gate_hold: Standing::hold_on_gate(facts),
            needs_attention: bare.needs_attention || is_stuck,
            known: known.cloned(),
            ..bare
        };
        let Some(deployment) = facts.deployment else { return row };
        let last = deployment.last.as_ref();
        Self {
            health: deployment.health,
            trouble: deployment.trouble.clone(),
            needs_attention: row.needs_attention || is_ailing(deployment),
            revision: last.map(|last| last.revision),
            commit: last.and_then(|last| last.commit.clone()),
            author: last.and_then(|last| last.author.clone()),
            subject: last.and_then(|last| last.subject.clone()),
            images: deployment.images.clone(),
            updated: deployment.summary.updated,
            drift: facts.drift.to_vec(),
            ..row
        }
    }

    /// The same row, now that its cluster cannot be read.
    pub(super) fn gone_stale(self, why: &str) -> Self {
        let state = Standing::because(Sync::Unknown, why);
        Self { health: Status::Unknown, trouble: None, state, needs_attention: true, is_stale: true, ..self }
    }

    /// All that is known of the app, if it has a record.
    pub fn deployment(&self) -> Option<&Deployment> {
        self.known.as_ref()?.deployment.as_ref().ok()?.as_ref()
    }

    /// As in a run, an object that waits for a person does not speak against the app's health.
    pub fn is_healthy(&self) -> bool {
        self.health <= Status::Suspended
    }

    /// Whether the app is broken right now, and not merely on its way.
    pub fn is_ailing(&self) -> bool {
        !self.is_stale && self.deployment().is_some_and(is_ailing)
    }

    /// Sorts the most urgent first.
    pub fn urgency(&self) -> impl Ord + use<> {
        (!self.needs_attention, !self.is_ailing(), self.state.sync)
    }

    /// One line on the release at the gate, unless `told` is that line.
    pub fn gate_besides(&self, told: Option<&str>) -> Option<&str> {
        self.gate_cause.as_deref().filter(|line| Some(*line) != told)
    }

    /// One line on what is most wrong.
    pub fn cause(&self) -> Option<&str> {
        let of_sync = self.state.cause.as_ref().map(|cause| cause.message.as_str());
        let is_of_health = self.is_ailing() && self.state.sync > Sync::RolledBack;
        if is_of_health { self.trouble.as_deref().or(of_sync) } else { of_sync.or(self.trouble.as_deref()) }
    }
}
