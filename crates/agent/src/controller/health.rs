//! Starts the looks at health that are due, and reports outages, their ends, and the releases that wait for one.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;
use windlass_deploy::AppHealth;
use windlass_manifest::Diagnostic;

use super::Controller;
use super::tracked::{Hold, Tracked, UnitKey};
use crate::health::{Due, HealthWatch, Look, Signal};
use crate::reconcile::{Assignment, UnhealthyUnit};
use crate::schedule::State;
use crate::{Notice, Reason};

/// How many looks at one cluster are under way. A cluster that is slow or away so holds up no other.
const MOST_LOOKS: usize = 8;
/// How many polls of one cluster begin at a tick. That bounds what a thousand apps cost that cannot be watched.
const MOST_POLLS: usize = 4;
/// A unit's health is followed once its first reconcile has ended, or has taken this long.
const FIRST_LOOK_AFTER: Duration = Duration::from_secs(8);
/// The least time for which a release is held, so that an earlier unit which flaps causes few plans.
const SHORTEST_HOLD: Duration = Duration::from_secs(2);

/// A look that has ended.
pub(super) struct EndedLook {
    key: UnitKey,
    context: Option<String>,
    look: Look,
}

impl Controller<'_> {
    /// Does at each tick what the passing of time and the news of the watches call for.
    pub(super) fn follow_health(&mut self) {
        let now = Instant::now();
        self.end_holds(now);
        let awaited: HashSet<_> = self.units.values().filter_map(Tracked::held_by).cloned().collect();
        let units = self.commit.as_ref().map_or(&[][..], |commit| &commit.deployer.project().units);
        let mut signals = Vec::new();
        for (key, unit) in &mut self.units {
            // Another replica's unit is followed only while one of ours waits for it.
            if !unit.is_ours && !awaited.contains(key) {
                if unit.health.has_begun() {
                    unit.health = HealthWatch::default();
                }
                continue;
            }
            let is_slow = self.running.get(key).is_some_and(|running| now - running.began > FIRST_LOOK_AFTER);
            if is_slow && !unit.health.has_begun() {
                unit.health.look_soon(now);
            }
            unit.health.compare(&mut self.drift_watcher, now);
            let cluster = units.get(unit.index).and_then(|it| self.cluster_looks.get(&it.context));
            if let Some(signal) = unit.health.signal(now, cluster.is_some_and(|looks| looks.is_silent(now))) {
                signals.push((key.clone(), signal));
            }
        }
        for (key, signal) in signals {
            self.report_health(&key, signal);
        }
        let alarmed = self.units.iter().filter(|(_, unit)| unit.health.is_alarmed());
        self.environment.outages.replace(alarmed.map(|(key, _)| (key.app.clone(), key.target.clone())).collect());
        self.start_looks(MOST_POLLS);
    }

    /// Starts the looks that are due: first those that follow news, and up to `most_polls` others for each cluster.
    pub(super) fn start_looks(&mut self, most_polls: usize) {
        let Some(commit) = self.commit.clone() else { return };
        let now = Instant::now();
        let mut due = Vec::new();
        for (key, unit) in &mut self.units {
            if let Some(since) = unit.health.due(now) {
                due.push((since, key, unit));
            }
        }
        due.sort_by_key(|(since, ..)| *since);

        let mut polls = HashMap::new();
        for (since, key, unit) in due {
            let index = unit.index;
            let context = &commit.deployer.project().units[index].context;
            let cluster = self.cluster_looks.entry(context.clone()).or_default();
            if cluster.under_way >= MOST_LOOKS {
                continue;
            }
            if matches!(since, Due::Poll(_)) {
                let begun: &mut usize = polls.entry(context).or_default();
                if *begun >= most_polls {
                    continue;
                }
                *begun += 1;
            }
            cluster.on_begun(now);
            let is_first = unit.is_ours && unit.health.latest.is_none();
            let earlier_outages = is_first.then(|| self.earlier_outages.clone());
            let (mut tracker, reread) = unit.health.begin_look(&mut self.drift_watcher, now);
            let (key, context, deployer) = (key.clone(), context.clone(), commit.deployer.clone());
            let look = async move {
                let (health, location) = deployer.track_health(index, &mut tracker, &reread).await;
                let mut inherits_outage = false;
                if let (Some(outages), Some(location)) = (earlier_outages, &location) {
                    inherits_outage = outages.has(location).await;
                }
                EndedLook { key, context, look: Look { tracker, health, location, began: now, inherits_outage } }
            };
            self.looks.push(look.boxed_local());
        }
    }

    pub(super) fn on_look(&mut self, EndedLook { key, context, look }: EndedLook) {
        let now = Instant::now();
        if let Some(cluster) = self.cluster_looks.get_mut(&context) {
            cluster.on_ended(&look.health, now);
        }
        if let Some(unit) = self.units.get_mut(&key)
            && unit.health.awaits(&look)
        {
            if look.health.is_steady() && std::mem::take(&mut unit.health.has_failed_sync) {
                on_healthy_after_failure(unit, now);
            }
            // An outage that another process has announced may have ended long ago, with its Event.
            if unit.is_ours
                && unit.health.latest.is_none()
                && look.health.is_steady()
                && let Some(commit) = &self.commit
            {
                let notice = Notice::new(Reason::Recovered, format!("the app is {} again", look.health.status));
                self.notifier.announce(&notice.about(&commit.deployer.project().units[unit.index]).at(&commit.id));
            }
            unit.health.end_look(look, now);
            self.watchers.add(&key, unit);
            if let Some(signal) = unit.health.signal(now, false) {
                self.report_health(&key, signal);
            }
        }
        self.dispatch.request();
    }

    fn report_health(&mut self, key: &UnitKey, signal: Signal) {
        let (Some(commit), Some(unit)) = (&self.commit, self.units.get(key)) else { return };
        let Some(health) = &unit.health.latest else { return };
        if !unit.is_ours {
            return;
        }
        let message = format!("the app is {}", health.status);
        let notice = match signal {
            Signal::Unhealthy => Notice::new(Reason::Unhealthy, message).because(explain(health, &unit.health)),
            Signal::Recovered => Notice::new(Reason::Recovered, message + " again"),
        };
        let notice = Notice { revision: health.revision, ..notice };
        let notice = notice.about(&commit.deployer.project().units[unit.index]).at(&commit.id);
        self.notifier.about_app(notice, unit.health.location.as_ref());
    }

    /// Holds a unit's release until an earlier unit is healthy. Returns the notice of that, unless it has been given.
    pub(super) fn hold(
        &mut self,
        unit: &mut Tracked,
        assignment: &Assignment,
        awaited: UnhealthyUnit,
    ) -> Option<Notice> {
        let now = Instant::now();
        unit.schedule.postpone_sync(now);
        let earlier = &assignment.commit.deployer.project().units[awaited.index];
        let key = UnitKey::of(earlier);
        // A commit that has come meanwhile may have changed what the unit waits for.
        if self.commit.as_ref().is_none_or(|followed| !assignment.is_at(followed)) {
            return None;
        }
        self.units.get_mut(&key)?.health.look_at_everything(now);
        unit.hold = Some(Hold { earlier: key.clone(), since: now });
        if unit.reported_hold.replace(key.clone()) == Some(key) {
            return None;
        }
        let message = format!("its release waits until {earlier} is healthy");
        Some(Notice::new(Reason::Waiting, message).because(Diagnostic::warning(awaited.reason)))
    }

    /// Lets the releases try again whose earlier units have recovered.
    fn end_holds(&mut self, now: Instant) {
        let mut ended = Vec::new();
        for (key, unit) in &self.units {
            let Some(Hold { earlier, since }) = &unit.hold else { continue };
            let has_recovered = self.units.get(earlier).is_none_or(|earlier| earlier.health.is_steady_since(*since));
            if has_recovered && now - *since >= SHORTEST_HOLD {
                ended.push(key.clone());
            }
        }
        for key in ended {
            if let Some(unit) = self.units.get_mut(&key) {
                unit.hold = None;
            }
        }
    }
}

/// Takes note that a unit is healthy for the first time since a sync found that it was not.
fn on_healthy_after_failure(unit: &mut Tracked, now: Instant) {
    if unit.schedule.state == State::Synced {
        unit.mirrors.blameless.clear();
    }
    // A release that has failed for lack of health need not wait for its next attempt.
    let was_unhealthy = unit.health.latest.as_ref().is_some_and(|before| !before.is_steady());
    if unit.schedule.state == State::Failed && was_unhealthy {
        unit.schedule.sync_by(now);
    }
}

fn explain(health: &AppHealth, watch: &HealthWatch) -> Diagnostic {
    let position = health.culprit.as_ref().and_then(|id| watch.positions.get(id).copied());
    let error = Diagnostic::error(&health.reason).at(position);
    match &watch.location {
        Some(location) => error.hint(format!("see `windlass status {}`", location.cluster.naming(&location.app))),
        None => error,
    }
}
