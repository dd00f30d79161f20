//! A unit that this replica keeps track of, and what would tell it that the unit needs a reconcile.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use windlass_deploy::{AtGate, Location, Progress, Provenance, Unit};
use windlass_health::Status;
use windlass_manifest::ObjectId;
use windlass_plan::{AgentSource, Report};

use super::untouched::Verdict;
use crate::drift::{Comparison, DriftWatcher, Watched};
use crate::health::HealthWatch;
use crate::reconcile::Findings;
use crate::schedule::{Schedule, State};

/// How long after a reconcile its objects are compared. The watches report its writes a little later than its answers.
const AFTER_A_RECONCILE: Duration = Duration::from_secs(1);
/// How long after a change its objects are compared. One edit often comes as several events.
const AFTER_NEWS: Duration = Duration::from_millis(200);
const SOAK_CHECKED_EVERY: Duration = Duration::from_secs(60);

/// Names a unit across commits.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct UnitKey {
    pub app: String,
    pub target: Option<String>,
}

impl UnitKey {
    pub fn of(unit: &Unit) -> Self {
        Self { app: unit.app.clone(), target: unit.target.clone() }
    }
}

pub(super) struct Tracked {
    /// The unit's index in the project of the followed commit.
    pub index: usize,
    pub is_ours: bool,
    pub schedule: Schedule,
    pub record: Option<Watched>,
    /// The objects that give the unit's variables and values, and the originals of its mirrors.
    pub inputs: Vec<Watched>,
    pub objects: Vec<Watched>,
    /// The other agent that the app was last found to belong to.
    pub owner: Option<AgentSource>,
    /// What the manifests that the state is about were rendered from.
    pub provenance: Option<Provenance>,
    pub verdict: Verdict,
    pub mirrors: MirrorState,
    pub health: HealthWatch,
    pub hold: Option<Hold>,
    /// The earlier unit that this one's release has been said to wait for.
    pub reported_hold: Option<UnitKey>,
    /// The ConfigMap of the release that waits at the gate of its stage.
    pub gate: Option<Watched>,
    /// The refusal of an app that has no record to hold it, with the app's namespace if that is known.
    pub refusal: Option<(Report, Option<String>)>,
    /// Since when an earlier unit has kept the followed commit from this one.
    pub blocked_since: Option<Timestamp>,
    /// The state that the metrics show.
    pub shown_state: Option<State>,
    /// The health that the metrics show.
    pub shown_health: Option<Status>,
    /// Whether the metrics show an outage.
    pub shown_outage: Option<bool>,
    compare_at: Option<Instant>,
}

/// A release that waits for an earlier unit to be healthy.
pub(super) struct Hold {
    pub earlier: UnitKey,
    pub since: Instant,
}

/// What is known of a change to the unit's mirrors, which goes through the stages.
#[derive(Default)]
pub(super) struct MirrorState {
    /// The earlier units that the change waits for.
    pub waits_for: Vec<UnitKey>,
    /// The originals whose last change found the unit in trouble already.
    pub blameless: HashSet<ObjectId>,
}

/// What a comparison with the cluster asks of the controller.
#[derive(Default)]
pub(super) struct Needs {
    /// Somebody else has written the app, perhaps from a newer commit.
    pub fetch: bool,
    /// An input has changed, and the earlier stages are to have that change first.
    pub earlier_stages: bool,
}

impl Tracked {
    pub fn new(is_ours: bool, now: Instant) -> Self {
        Self {
            index: 0,
            is_ours,
            schedule: Schedule::new(now),
            record: None,
            inputs: Vec::new(),
            objects: Vec::new(),
            owner: None,
            provenance: None,
            verdict: Verdict::Unknown,
            mirrors: MirrorState::default(),
            health: HealthWatch::default(),
            hold: None,
            reported_hold: None,
            gate: None,
            refusal: None,
            blocked_since: None,
            shown_state: None,
            shown_health: None,
            shown_outage: None,
            compare_at: None,
        }
    }

    pub fn progress(&self) -> Progress {
        if self.schedule.is_behind {
            Progress::Pending
        } else if self.schedule.is_complete {
            Progress::Complete
        } else {
            Progress::Stopped
        }
    }

    /// The earlier unit for whose health this one's release waits.
    pub fn held_by(&self) -> Option<&UnitKey> {
        self.hold.as_ref().map(|hold| &hold.earlier)
    }

    /// The unit's state for the metrics. An outage shows in it, unless a release has more to say.
    pub fn state(&self) -> State {
        match self.schedule.state {
            State::Synced | State::Waiting | State::Soaking if self.health.is_alarmed() => State::Unhealthy,
            State::Synced if self.schedule.is_behind || self.health.latest.is_none() => State::Waiting,
            state => state,
        }
    }

    /// The state that the last sync has left the unit in, with what has been seen of its health since.
    pub fn state_before_reconcile(&self) -> State {
        let is_unhealthy = self.health.is_alarmed() || self.health.has_failed_sync;
        if self.schedule.state == State::Synced && is_unhealthy { State::Unhealthy } else { self.schedule.state }
    }

    pub fn watched(&self) -> impl Iterator<Item = &Watched> {
        self.record.iter().chain(&self.gate).chain(&self.inputs).chain(&self.objects).chain(self.health.watched())
    }

    /// Has the unit tried again when its release is approved, or has soaked.
    pub fn wait_at_gate(&mut self, waiting: &AtGate, location: Option<&Location>) {
        self.gate = location.map(|location| Watched::gate(location, waiting.signature));
        if let Some(until) = waiting.release.soak_left(Timestamp::now()).filter(|_| !waiting.release.awaits_approval())
        {
            let left = Duration::try_from(until.duration_since(Timestamp::now())).unwrap_or_default();
            // An outage of the stage before shows in the soak only if somebody looks while it lasts.
            self.schedule.sync_by(Instant::now() + left.min(SOAK_CHECKED_EVERY));
        } else if !waiting.release.awaits_approval() {
            self.schedule.sync_by(Instant::now());
        }
    }

    pub fn note_refusal(&mut self, refusal: Option<Report>, findings: &Findings) {
        let has_record = findings.record.as_ref().is_some_and(|record| record.newest_revision.is_some());
        let namespace = findings.location.as_ref().map(|location| location.app.namespace.clone());
        let earlier = self.refusal.take().map(|(report, _)| report);
        let lasting = |new: Report| earlier.filter(|earlier| earlier.says_the_same(&new)).unwrap_or(new);
        self.refusal = refusal.filter(|_| !has_record).map(|new| (lasting(new), namespace));
    }

    pub fn compare_soon(&mut self, now: Instant) {
        self.compare_at.get_or_insert(now + AFTER_NEWS);
        self.health.compare_soon();
    }

    /// Asks for a look at health if `id` is the unit's record, which may now have other objects, rules or writers.
    pub fn look_if_record(&mut self, id: &ObjectId, now: Instant) {
        if self.health.has_begun() && self.record.as_ref().is_some_and(|record| record.id == *id) {
            self.health.look_soon(now);
        }
    }

    pub fn compare_after_reconcile(&mut self, now: Instant) {
        self.compare_at = Some(now + AFTER_A_RECONCILE);
    }

    /// Schedules the reconciles that changes in the cluster call for, if a comparison is due.
    ///
    /// What cannot be watched is looked at once an `interval`.
    pub fn compare(&mut self, watcher: &mut DriftWatcher, now: Instant, interval: Duration) -> Needs {
        let mut needs = Needs::default();
        if self.compare_at.take_if(|at| *at <= now).is_none() {
            return needs;
        }
        let mut compare_all = |watched: &[Watched]| watched.iter().map(|it| watcher.compare(it)).collect::<Vec<_>>();
        let record = compare_all(self.record.as_slice());
        let inputs = compare_all(&self.inputs);
        let objects = compare_all(&self.objects);
        let gate = compare_all(self.gate.as_slice());

        if gate.contains(&Comparison::Differs) {
            self.gate = None;
            // The commit that was approved may no longer be the newest.
            self.schedule.require_fetch(now);
            needs.fetch = true;
        }
        if [&record, &inputs, &gate].iter().any(|compared| compared.contains(&Comparison::Unwatchable)) {
            self.schedule.sync_by(now + interval);
        }
        if objects.contains(&Comparison::Unwatchable) {
            self.schedule.repair_by(now + interval);
        }
        if objects.contains(&Comparison::Differs) {
            self.schedule.on_drift(now);
        }
        if inputs.contains(&Comparison::Differs) {
            self.inputs.clear();
            self.hold = None;
            self.schedule.fall_behind(now);
            // The sync may be held back by a stage that the mirrors need not wait for.
            self.schedule.on_drift(now);
            needs.earlier_stages = true;
        }
        if record.contains(&Comparison::Differs) {
            self.record = None;
            self.owner = None;
            self.hold = None;
            self.schedule.require_fetch(now);
            self.schedule.repair_by(now);
            needs.fetch = true;
        }
        needs
    }
}
