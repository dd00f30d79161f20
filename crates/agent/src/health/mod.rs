//! Follows one unit's health between releases, and says when it has to be looked at again.
//!
//! The watches of `drift` see each write to an object, its status included. A look reads only the objects that have
//! changed, so an app that is well and quiet costs no request. Only what no watch shows is polled.

mod alarm;
mod outages;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use alarm::Alarm;
pub(crate) use alarm::Signal;
pub(crate) use outages::{EarlierOutages, OpenOutages};
use tokio::time::Instant;
use windlass_deploy::{AppHealth, HealthTracker, Location, Presence, Recheck, Reread};
use windlass_health::Concern;
use windlass_manifest::{ObjectId, Position};

use crate::drift::{DriftWatcher, Sighting, Watched};

/// The least time between two looks, so that an object whose status keeps changing costs little.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
/// The pause between two looks at what cannot be watched, or could not be read.
const UNWATCHED_PAUSE: Duration = Duration::from_secs(4);
/// An app no longer counts as healthy once its cluster has kept a look waiting for this long.
const STALE_AFTER: Duration = Duration::from_secs(8);

#[derive(Default)]
pub(crate) struct HealthWatch {
    /// How the app was doing at the last look.
    pub latest: Option<AppHealth>,
    pub location: Option<Location>,
    /// Where the manifest of each object stands.
    pub positions: HashMap<ObjectId, Position>,
    /// The last sync has failed or found the app unhealthy, and no look has found it healthy since.
    pub has_failed_sync: bool,
    alarm: Alarm,
    /// A run has just waited in vain for the app's health, so trouble needs no further time to be believed.
    has_waited_in_vain: bool,

    tracker: HealthTracker,
    objects: HashMap<ObjectId, WatchedObject>,
    needs_compare: bool,
    needs_full_look: bool,
    /// When a look is due because something has happened.
    look_at: Option<Instant>,
    /// When a look is due because something may have happened unseen.
    poll_at: Option<Instant>,
    /// When the look began that is under way.
    looking_since: Option<Instant>,
    /// When the look began that `latest` comes from.
    looked_at: Option<Instant>,
    changed_at: Option<Instant>,
}

struct WatchedObject {
    watched: Watched,
    is_mirror: bool,
    /// What the last look has taken the object to be.
    presence: Presence,
    /// What its watch showed when that look began.
    sighting: Option<Sighting>,
}

impl WatchedObject {
    fn agrees_with(&self, sighting: Sighting) -> bool {
        match (self.presence, sighting) {
            (_, Sighting::NotListedYet) => true,
            (Presence::Presumed, Sighting::At(_)) | (Presence::Absent, Sighting::Absent) => true,
            (Presence::At(read), Sighting::At(seen)) => read == seen,
            _ => false,
        }
    }
}

/// A look that is due, and since when.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Due {
    News(Instant),
    Poll(Instant),
}

/// What a look has found.
pub(crate) struct Look {
    pub tracker: HealthTracker,
    pub health: AppHealth,
    pub location: Option<Location>,
    pub began: Instant,
    /// An earlier process has reported an outage of the app, and not its end.
    pub inherits_outage: bool,
}

/// The looks at one cluster that are under way.
#[derive(Default)]
pub(crate) struct ClusterLooks {
    pub under_way: usize,
    /// Since when looks have been under way without a break, and none has had an answer.
    unanswered_since: Option<Instant>,
}

impl ClusterLooks {
    pub fn on_begun(&mut self, now: Instant) {
        self.under_way += 1;
        self.unanswered_since.get_or_insert(now);
    }

    pub fn on_ended(&mut self, health: &AppHealth, now: Instant) {
        self.under_way -= 1;
        if self.under_way == 0 {
            self.unanswered_since = None;
        } else if health.concern != Concern::Unseen {
            self.unanswered_since = Some(now);
        }
    }

    /// Whether it is the cluster's fault, and not the agent's, that other looks have to wait.
    pub fn is_silent(&self, now: Instant) -> bool {
        self.unanswered_since.is_some_and(|since| since + STALE_AFTER < now)
    }
}

impl HealthWatch {
    pub fn is_alarmed(&self) -> bool {
        self.alarm.is_raised()
    }

    /// Whether a look has been had, or at least asked for.
    pub fn has_begun(&self) -> bool {
        self.latest.is_some() || self.look_at.is_some() || self.looking_since.is_some()
    }

    /// Whether a look that began at `time` or later has found that what comes after the app may start.
    pub fn is_steady_since(&self, time: Instant) -> bool {
        self.looked_at >= Some(time) && self.latest.as_ref().is_some_and(AppHealth::is_steady) && !self.is_alarmed()
    }

    pub fn watched(&self) -> impl Iterator<Item = &Watched> {
        self.objects.values().map(|object| &object.watched)
    }

    /// Notes that a watch has news which may concern the app.
    pub fn compare_soon(&mut self) {
        self.needs_compare = true;
    }

    /// Asks for a look that begins after now.
    pub fn look_soon(&mut self, now: Instant) {
        let earliest = self.looking_since.or(self.looked_at).map_or(now, |last| last + BETWEEN_LOOKS);
        self.look_at.get_or_insert(earliest.max(now));
        self.changed_at = Some(now);
    }

    /// Asks for a look that takes no watch's word for anything.
    pub fn look_at_everything(&mut self, now: Instant) {
        self.needs_full_look = true;
        self.look_soon(now);
    }

    pub fn on_waited_in_vain(&mut self) {
        self.has_waited_in_vain = true;
    }

    fn poll_by(&mut self, time: Instant) {
        self.poll_at = Some(self.poll_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// Schedules a look if the watches no longer show what the last one has read.
    pub fn compare(&mut self, watcher: &mut DriftWatcher, now: Instant) {
        if self.looking_since.is_some() || !std::mem::take(&mut self.needs_compare) {
            return;
        }
        let mut has_changed = false;
        let mut is_unwatched = false;
        for object in self.objects.values() {
            let sighting = watcher.sighting(&object.watched);
            if object.agrees_with(sighting) {
                continue;
            }
            has_changed |= object.sighting != Some(sighting);
            // A mirror that is its own original has no label, so no watch of mirrors shows it.
            is_unwatched |= !object.is_mirror || sighting == Sighting::Unwatchable;
        }
        if has_changed {
            self.look_soon(now);
        } else if is_unwatched {
            self.poll_by(now + UNWATCHED_PAUSE);
        }
    }

    pub fn due(&self, now: Instant) -> Option<Due> {
        match (self.look_at, self.poll_at) {
            _ if self.looking_since.is_some() => None,
            (Some(at), _) if at <= now => Some(Due::News(at)),
            (_, Some(at)) if at <= now => Some(Due::Poll(at)),
            _ => None,
        }
    }

    /// Begins a look. The tracker is lent to it, and comes back with [`Self::end_look`].
    pub fn begin_look(&mut self, watcher: &mut DriftWatcher, now: Instant) -> (HealthTracker, Reread) {
        self.look_at = None;
        self.poll_at = None;
        self.looking_since = Some(now);
        let mut changed = HashSet::new();
        for (id, object) in &mut self.objects {
            let sighting = watcher.sighting(&object.watched);
            object.sighting = Some(sighting);
            if !object.agrees_with(sighting) {
                changed.insert(id.clone());
            }
        }
        let reread = if std::mem::take(&mut self.needs_full_look) { Reread::All } else { Reread::Changed(changed) };
        (std::mem::take(&mut self.tracker), reread)
    }

    /// Whether `look` is the one that is under way. The unit may have changed hands since another began.
    pub fn awaits(&self, look: &Look) -> bool {
        self.looking_since == Some(look.began)
    }

    pub fn end_look(&mut self, Look { tracker, health, location, began, inherits_outage }: Look, now: Instant) {
        if inherits_outage {
            self.alarm.inherit_outage();
        }
        let mut before = std::mem::take(&mut self.objects);
        if let Some(location) = &location {
            for object in tracker.objects() {
                let watched = WatchedObject {
                    watched: Watched::for_health(location, &object),
                    is_mirror: object.is_mirror,
                    presence: object.presence,
                    sighting: before.remove(&object.id).and_then(|known| known.sighting),
                };
                self.objects.insert(object.id, watched);
            }
        }
        let quiet_for = self.changed_at.map_or(Duration::MAX, |at| now - at);
        if let Some(pause) = pause_before_poll(&health, quiet_for) {
            self.poll_by(now + pause);
        }
        self.tracker = tracker;
        self.location = location;
        self.latest = Some(health);
        self.looking_since = None;
        self.looked_at = Some(began);
        self.needs_compare = true;
    }

    /// Lets time pass. Returns what has to be said, if anything.
    ///
    /// A look that waits for its turn says nothing of the cluster, unless that `is_cluster_silent` to the looks before it.
    pub fn signal(&mut self, now: Instant, is_cluster_silent: bool) -> Option<Signal> {
        let mut needed_since = self.looking_since;
        if is_cluster_silent {
            needed_since = [self.looking_since, self.look_at, self.poll_at].into_iter().flatten().min();
        }
        let is_stale = needed_since.is_some_and(|since| since + STALE_AFTER < now);
        let latest = self.latest.as_mut()?;
        if is_stale && latest.is_healthy() {
            *latest = AppHealth::unknown("its health cannot be told: its cluster does not answer in time".into());
        }
        let is_current = self.look_at.is_none() && self.looking_since.is_none();
        let has_lasted = is_current && std::mem::take(&mut self.has_waited_in_vain);
        self.alarm.update(latest, has_lasted, now)
    }
}

/// The pause before a look that no watch has asked for, by how long the app has not changed.
///
/// The return of a pod changes its workload's status, so a long outage needs little polling. But nothing changes when
/// a container outlives its last run, which may take two minutes.
fn pause_before_poll(health: &AppHealth, quiet_for: Duration) -> Option<Duration> {
    let while_recent = Duration::from_secs(match quiet_for.as_secs() {
        0..10 => 1,
        10..130 => 2,
        _ => 30,
    });
    match health.recheck {
        Recheck::Never => None,
        _ if health.culprit.is_none() => Some(UNWATCHED_PAUSE),
        Recheck::WhileRecent => Some(while_recent),
        Recheck::Always => Some(while_recent.min(UNWATCHED_PAUSE)),
    }
}

#[cfg(test)]
mod tests {
    use windlass_health::Status;

    use super::*;

    fn healthy() -> AppHealth {
        AppHealth { status: Status::Healthy, concern: Concern::None, ..AppHealth::unknown(String::new()) }
    }

    #[test]
    fn a_look_that_is_late_makes_an_app_unknown_only_if_its_cluster_is_to_blame() {
        let start = Instant::now();
        let later = start + 2 * STALE_AFTER;
        for (case, is_under_way, others_are_answered, want) in [
            ("it waits behind looks that are answered", false, true, Status::Healthy),
            ("it waits behind looks that are not", false, false, Status::Unknown),
            ("it is not answered itself", true, true, Status::Unknown),
        ] {
            let mut cluster = ClusterLooks::default();
            cluster.on_begun(start);
            cluster.on_begun(start);
            let other = if others_are_answered { healthy() } else { AppHealth::unknown(String::new()) };
            cluster.on_ended(&other, later);
            let mut watch = HealthWatch { latest: Some(healthy()), poll_at: Some(start), ..HealthWatch::default() };
            watch.looking_since = is_under_way.then_some(start);
            watch.signal(later, cluster.is_silent(later));
            assert_eq!(watch.latest.unwrap().status, want, "{case}");
        }
    }
}
