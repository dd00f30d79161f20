//! What is known of one unit, and when its next reconcile is due. Time is an argument.

use std::time::Duration;

use tokio::time::Instant;
use windlass_fetch::BackOff;

/// The pause before a sync is tried again.
const RETRY: BackOff = BackOff { first: Duration::from_secs(5), longest: Duration::from_secs(300) };
/// The same for another replica's unit, which ours wait for.
const RETRY_OF_OTHERS: BackOff = BackOff { longest: Duration::from_secs(15), ..RETRY };
/// The gap between repairs. Something that keeps changing an object must neither keep the agent busy nor delay it long.
const REPAIR_GAP: BackOff = BackOff { first: Duration::from_millis(500), longest: Duration::from_secs(5) };
const REPAIR_RETRY: BackOff = BackOff { longest: RETRY.longest, ..REPAIR_GAP };
/// A repair that comes this long after the last one has the shortest gap again.
const CALM_AFTER: Duration = Duration::from_secs(30);
/// The pause before a changed mirror asks again whether the earlier stages have taken it.
const MIRROR_RETRY: BackOff = BackOff { first: Duration::from_secs(1), longest: Duration::from_secs(15) };

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum State {
    /// The unit waits for its first reconcile, or for a unit that it comes after.
    #[default]
    Waiting,
    Synced,
    /// The unit is as the commit says, and not healthy. That is watched and not remembered, so no schedule has this state.
    Unhealthy,
    /// The unit's render or plan was refused, and nothing was written.
    Refused,
    Failed,
    /// A canary waits for a promotion, or a release for its approval.
    Paused,
    /// A release waits until the stage before it has been healthy for long enough.
    Soaking,
    Withdrawn,
    Suspended,
}

impl State {
    pub const ALL: [Self; 9] = {
        use State::*;
        [Waiting, Synced, Unhealthy, Refused, Failed, Paused, Soaking, Withdrawn, Suspended]
    };

    /// The name that the metrics have. It is a public format.
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Synced => "synced",
            Self::Unhealthy => "unhealthy",
            Self::Refused => "refused",
            Self::Failed => "failed",
            Self::Paused => "paused",
            Self::Soaking => "soaking",
            Self::Withdrawn => "withdrawn",
            Self::Suspended => "suspended",
        }
    }
}

/// What a reconcile does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Task {
    /// Render, and go on only if the result is new.
    Compare,
    /// Render, plan and apply.
    Sync,
    /// Apply the stored revision again, without hooks. It needs neither git nor a commit that renders.
    Repair,
}

#[derive(Default)]
pub(crate) struct Schedule {
    pub state: State,
    /// The unit is as the commit says, so what comes after it may go ahead if it is healthy. A suspended app can be so too.
    pub is_complete: bool,
    /// The state is that of an earlier commit, or of earlier inputs.
    pub is_behind: bool,
    /// The sync is tried again as after a failure, whatever the state.
    pub has_work_left: bool,
    pub has_failed_to_repair: bool,
    /// The digest of the manifests that the state is about.
    pub digest: Option<u64>,
    sync_at: Option<Instant>,
    repair_at: Option<Instant>,
    /// No sync starts until a fetch has begun after this time.
    needs_fetch_after: Option<Instant>,
    /// Something may have changed since the reconcile that is under way has rendered the unit.
    needs_compare: bool,
    failures: u32,
    recent_repairs: Option<RecentRepairs>,
    /// How many plans in a row have held a changed mirror back.
    mirror_waits: u32,
}

/// Repairs that have followed each other closely.
#[derive(Clone, Copy)]
struct RecentRepairs {
    count: u32,
    last_ended: Instant,
}

impl Schedule {
    /// The schedule of a new unit. Its drift is repaired even if the commit cannot be applied to it yet.
    pub fn new(now: Instant) -> Self {
        Self { is_behind: true, sync_at: Some(now), repair_at: Some(now), ..Self::default() }
    }

    /// The task that is due, if any.
    ///
    /// `confirmed_at` is when the last fetch began that found the followed commit to be the newest, if one has.
    pub fn due(&self, now: Instant, confirmed_at: Option<Instant>, is_gate_open: bool) -> Option<Task> {
        let has_come = |time: Option<Instant>| time.is_some_and(|time| time <= now);
        // A unit that is up to date may be resynced behind a closed gate. If that finds anything new, it falls behind.
        let is_up_to_date = self.is_complete && !self.is_behind;
        let is_commit_current = confirmed_at.is_some() && self.needs_fetch_after <= confirmed_at;
        let may_sync = (is_gate_open || is_up_to_date) && is_commit_current;
        if may_sync && has_come(self.sync_at) {
            Some(Task::Sync)
        } else if has_come(self.repair_at) {
            Some(Task::Repair)
        } else if may_sync && self.is_behind {
            Some(Task::Compare)
        } else {
            None
        }
    }

    /// Asks for a sync after the next fetch. Somebody else has written the app, perhaps from a newer commit.
    pub fn require_fetch(&mut self, now: Instant) {
        self.needs_fetch_after.get_or_insert(now);
        self.fall_behind(now);
    }

    /// Asks for a sync as soon as the gate is open, and closes the gates of the units that come after this one.
    pub fn fall_behind(&mut self, now: Instant) {
        self.is_behind = true;
        self.sync_by(now);
    }

    /// Notes that a sync has gone back behind its gate. The repair that it was to stand in for is still needed.
    pub fn postpone_sync(&mut self, now: Instant) {
        self.fall_behind(now);
        self.repair_by(now);
    }

    /// Asks for a render that begins after now, and closes the gates of the later units until then.
    pub fn require_compare(&mut self) {
        self.is_behind = true;
        self.needs_compare = true;
    }

    /// Whether the reconcile that is under way may have rendered what is out of date by now.
    pub fn needs_compare(&self) -> bool {
        self.needs_compare
    }

    /// Notes that a sync or a comparison has ended. `is_outdated` says that its commit is no longer the followed one.
    pub fn on_rendered(&mut self, is_outdated: bool) {
        self.is_behind = is_outdated || self.needs_compare;
    }

    pub fn sync_by(&mut self, time: Instant) {
        self.sync_at = Some(self.sync_at.map_or(time, |earlier| earlier.min(time)));
    }

    pub fn repair_by(&mut self, time: Instant) {
        self.repair_at = Some(self.repair_at.map_or(time, |earlier| earlier.min(time)));
    }

    pub fn on_drift(&mut self, now: Instant) {
        let earliest = self.recent_repairs.map_or(now, |recent| recent.last_ended + REPAIR_GAP.after(recent.count));
        self.repair_by(earliest.max(now));
    }

    pub fn start(&mut self, task: Task) {
        match task {
            Task::Sync => {
                self.sync_at = None;
                self.repair_at = None;
                self.needs_fetch_after = None;
                self.needs_compare = false;
            }
            Task::Compare => self.needs_compare = false,
            Task::Repair => self.repair_at = None,
        }
    }

    /// Sets the state after a reconcile that has planned the commit, and schedules the next ones.
    pub fn on_synced(&mut self, state: State, is_ours: bool, now: Instant, resync: Duration) {
        self.state = state;
        let is_retried = self.has_work_left || matches!(state, State::Waiting | State::Refused | State::Failed);
        if is_retried {
            self.failures = self.failures.saturating_add(1);
            let retry = if is_ours { RETRY } else { RETRY_OF_OTHERS };
            self.sync_at = Some(now + retry.after(self.failures));
        } else {
            self.failures = 0;
            self.has_failed_to_repair = false;
            self.sync_at = Some(now + resync);
        }
        // These states have not left the objects as their manifests say, so a repair has to find out what to watch.
        let needs_repair =
            matches!(state, State::Refused | State::Failed | State::Paused | State::Soaking | State::Withdrawn);
        self.repair_at = needs_repair.then_some(now);
    }

    /// Notes which manifests were planned. Other manifests than before start with no failures.
    pub fn note_digest(&mut self, digest: Option<u64>) {
        if self.digest != digest {
            self.digest = digest;
            self.failures = 0;
        }
    }

    pub fn on_repair(&mut self, has_failed: bool, now: Instant) {
        let count = match self.recent_repairs {
            Some(recent) if has_failed || now < recent.last_ended + CALM_AFTER => recent.count.saturating_add(1),
            _ => 1,
        };
        self.recent_repairs = Some(RecentRepairs { count, last_ended: now });
        self.has_failed_to_repair = has_failed;
        if has_failed {
            self.repair_at = Some(now + REPAIR_RETRY.after(count));
        }
    }

    /// Schedules another look at a changed mirror that a plan has held back.
    pub fn on_mirrors_planned(&mut self, is_held: bool, now: Instant) {
        if is_held {
            self.mirror_waits = self.mirror_waits.saturating_add(1);
            self.repair_by(now + MIRROR_RETRY.after(self.mirror_waits));
        } else {
            self.mirror_waits = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn after_sync(state: State, now: Instant) -> Schedule {
        let mut schedule = Schedule::new(now);
        schedule.start(Task::Sync);
        schedule.on_synced(state, true, now, HOUR);
        schedule.is_behind = false;
        schedule.is_complete = state == State::Synced;
        schedule
    }

    fn seconds_until(task: Task, schedule: &Schedule, now: Instant) -> u64 {
        (0..).find(|n| schedule.due(now + Duration::from_secs(*n), Some(now), true) == Some(task)).unwrap()
    }

    #[test]
    fn failures_back_off_until_the_manifests_change() {
        let now = Instant::now();
        let mut schedule = Schedule::new(now);
        let mut fail = |digest| {
            schedule.start(Task::Sync);
            schedule.note_digest(Some(digest));
            schedule.on_synced(State::Failed, true, now, HOUR);
            seconds_until(Task::Sync, &schedule, now)
        };
        assert_eq!([1, 1, 1, 1, 1, 1, 1, 1, 2].map(&mut fail), [5, 10, 20, 40, 80, 160, 300, 300, 5]);
    }

    #[test]
    fn a_closed_gate_holds_the_commit_back_but_not_a_repair() {
        let now = Instant::now();
        let mut schedule = after_sync(State::Synced, now);
        schedule.is_behind = true;
        assert_eq!([false, true].map(|gate| schedule.due(now, Some(now), gate)), [None, Some(Task::Compare)]);
        schedule.on_drift(now);
        assert_eq!(schedule.due(now, Some(now), false), Some(Task::Repair));
    }

    #[test]
    fn anothers_write_is_not_undone_from_a_commit_that_may_be_old() {
        let (then, now) = (Instant::now(), Instant::now() + HOUR / 2);
        let mut schedule = after_sync(State::Synced, then);
        schedule.require_fetch(now);
        assert_eq!([then, now].map(|fetched| schedule.due(now, Some(fetched), true)), [None, Some(Task::Sync)]);
    }

    #[test]
    fn a_render_that_was_under_way_does_not_answer_a_later_stages_question() {
        let now = Instant::now();
        let mut schedule = after_sync(State::Synced, now);
        schedule.start(Task::Sync);
        schedule.require_compare();
        schedule.on_rendered(false);
        assert_eq!(schedule.due(now, Some(now), true), Some(Task::Compare));
        schedule.start(Task::Compare);
        schedule.on_rendered(false);
        assert_eq!(schedule.due(now, Some(now), true), None);
    }

    #[test]
    fn repairs_slow_down_but_never_wait_long() {
        let now = Instant::now();
        let mut schedule = after_sync(State::Synced, now);
        let waits = [(); 7].map(|()| {
            schedule.on_drift(now);
            let wait = seconds_until(Task::Repair, &schedule, now);
            schedule.start(Task::Repair);
            schedule.on_repair(false, now);
            wait
        });
        assert_eq!(waits, [0, 1, 1, 2, 4, 5, 5]);
    }
}
