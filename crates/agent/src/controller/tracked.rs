//! A unit that this replica keeps track of, and what would tell it that the unit needs a reconcile.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;
use windlass_deploy::{Progress, Unit};
use windlass_manifest::ObjectId;
use windlass_plan::AgentSource;

use crate::drift::{Comparison, DriftWatcher, Watched};
use crate::schedule::{Schedule, State};

/// How long after a reconcile its objects are compared. The watches report its writes a little later than its answers.
const AFTER_A_RECONCILE: Duration = Duration::from_secs(1);
/// How long after a change its objects are compared. One edit often comes as several events.
const AFTER_NEWS: Duration = Duration::from_millis(200);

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
    pub mirrors: MirrorState,
    /// The state that the metrics show.
    pub shown_state: Option<State>,
    compare_at: Option<Instant>,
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
            mirrors: MirrorState::default(),
            shown_state: None,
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

    pub fn watched(&self) -> impl Iterator<Item = &Watched> {
        self.record.iter().chain(&self.inputs).chain(&self.objects)
    }

    pub fn compare_soon(&mut self, now: Instant) {
        self.compare_at.get_or_insert(now + AFTER_NEWS);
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

        if record.contains(&Comparison::Unwatchable) || inputs.contains(&Comparison::Unwatchable) {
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
            self.schedule.fall_behind(now);
            // The sync may be held back by a stage that the mirrors need not wait for.
            self.schedule.on_drift(now);
            needs.earlier_stages = true;
        }
        if record.contains(&Comparison::Differs) {
            self.record = None;
            self.owner = None;
            self.schedule.require_fetch(now);
            self.schedule.repair_by(now);
            needs.fetch = true;
        }
        needs
    }
}
