//! Follows one unit's health between releases, and says when it has to be looked at again.
//!
//! The watches of `drift` see each write to an object, its status included. A look reads only the objects that have
//! changed, so an app that is well and quiet costs no request. Only what no watch shows is polled.

mod alarm;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use alarm::Alarm;
pub(crate) use alarm::Signal;
use tokio::time::Instant;
use windlass_deploy::{AppHealth, HealthTracker, Location, Presence, Reread};
use windlass_manifest::{ObjectId, Position};

use crate::drift::{DriftWatcher, Sighting, Watched};

/// The least time between two looks, so that an object whose status keeps changing costs little.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
/// The pause between two looks at what cannot be watched, or could not be read.
const UNWATCHED_PAUSE: Duration = Duration::from_secs(4);
/// An app no longer counts as healthy once a look that it needs is this late.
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
}

impl HealthWatch {
    pub fn is_alarmed(&self) -> bool {
        self.alarm.is_raised()
    }

    /// Whether a look has been had, or at least asked for.
    pub fn has_begun(&self) -> bool {
        self.latest.is_some() || self.look_at.is_some() || self.looking_since.is_some()
    }

    /// Whether a look that began at `time` or later has found the app healthy.
    pub fn is_healthy_since(&self, time: Instant) -> bool {
        self.looked_at >= Some(time) && self.latest.as_ref().is_some_and(AppHealth::is_healthy)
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

    pub fn end_look(&mut self, Look { tracker, health, location, began }: Look, now: Instant) {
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
        if health.may_change_unseen {
            let quiet_for = self.changed_at.map_or(Duration::MAX, |at| now - at);
            let pause = if health.culprit.is_some() { pause_for_pods(quiet_for) } else { UNWATCHED_PAUSE };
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
    pub fn signal(&mut self, now: Instant) -> Option<Signal> {
        let needed_since = [self.looking_since, self.look_at, self.poll_at].into_iter().flatten().min();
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

/// The pause between two looks at the pods of a workload that lacks some, by how long the app has not changed.
///
/// The return of a pod changes its workload's status, so a long outage needs little polling.
fn pause_for_pods(quiet_for: Duration) -> Duration {
    Duration::from_secs(match quiet_for.as_secs() {
        0..10 => 1,
        10..90 => 2,
        _ => 30,
    })
}
