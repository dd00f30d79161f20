//! Keeps the states of a cluster's apps up to date.
//!
//! Watches of metadata say which objects have changed, and only the apps of those are read again. It compares versions
//! and not events, so a watch that starts late or is cut misses nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, sleep_until};
use windlass_manifest::{Diagnostic, GroupKind};
use windlass_plan::App;

use super::bookkeeping::{GATES, LOCKS, RECORDS, Scope};
use super::news::{News, Seen};
use super::state::{AppStates, read_states};
use crate::cluster::Cluster;
use crate::inspect::Recheck;

/// How long after a change the cluster is read. One edit often comes as several events.
const AFTER_NEWS: Duration = Duration::from_millis(100);
/// How often an app is read whose health may change without any watch showing it, and for how long.
const RECHECK_EVERY: Duration = Duration::from_secs(2);
const RECENT_FOR: Duration = Duration::from_secs(130);
/// The same for an app that has not changed for longer, and for what cannot be watched.
const POLL_EVERY: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub struct Follower {
    cluster: Cluster,
    scope: Scope,
    states: AppStates,
    /// When each app was last read, and when it was last found to have changed.
    times: HashMap<App, (Instant, Instant)>,
    news: News,
    /// When all apps are to be read again.
    full_reading_at: Option<Instant>,
    /// No reading begins before this, so that a storm of changes takes at most half of one processor.
    rests_until: Instant,
    has_told_of_outage: bool,
}

impl Follower {
    pub fn new(cluster: Cluster, scope: Scope) -> Self {
        let now = Instant::now();
        let (states, times, news) = Default::default();
        Self {
            cluster,
            scope,
            states,
            times,
            news,
            full_reading_at: Some(now),
            rests_until: now,
            has_told_of_outage: false,
        }
    }

    /// Waits until an app has changed, and returns all of them. An error says that the cluster cannot be read for now.
    pub async fn next(&mut self) -> Result<AppStates, Diagnostic> {
        loop {
            let due = self.wait_until_due().await?;
            let is_full = due.is_none();
            let scope = due.map_or_else(|| self.scope.clone(), Scope::Apps);
            let began = Instant::now();
            let reading = {
                let mut reading = read_states(&self.cluster, &scope, &self.states).boxed();
                loop {
                    tokio::select! {
                        reading = &mut reading => break reading,
                        () = self.news.take_in() => {}
                    }
                    if let Some(why) = &self.news.outage {
                        break Err(Diagnostic::error(why));
                    }
                }
            };
            self.rests_until = Instant::now() + began.elapsed().min(RECHECK_EVERY / 2);
            let reading = reading.inspect_err(|_| self.full_reading_at = Some(Instant::now() + RETRY_AFTER))?;
            if is_full {
                (self.full_reading_at, self.has_told_of_outage) = (None, false);
            }
            let has_changed = self.take_states(&scope, reading);
            self.start_watches();
            if has_changed || is_full {
                return Ok(self.states.clone());
            }
        }
    }

    /// Waits until some apps have to be read. The result is `None` for all of them.
    async fn wait_until_due(&mut self) -> Result<Option<BTreeSet<App>>, Diagnostic> {
        let mut due_at = None;
        loop {
            let now = Instant::now();
            if let Some(why) = &self.news.outage
                && !std::mem::replace(&mut self.has_told_of_outage, true)
            {
                self.full_reading_at = Some(now);
                return Err(Diagnostic::error(why));
            }
            let is_full_due = self.full_reading_at.is_some_and(|at| at <= now);
            let rechecks = self.rechecks();
            let next = [due_at, self.full_reading_at, rechecks.keys().next().copied()].into_iter().flatten().min();
            let next = next.filter(|_| self.news.outage.is_none()).map(|next| next.max(self.rests_until));
            if next.is_some_and(|next| next <= now) {
                let mut due = self.changed_apps();
                // Those that are due soon come along, so that the rechecks of many apps share their requests.
                due.extend(rechecks.range(..now + RECHECK_EVERY / 2).flat_map(|(_, apps)| apps).cloned());
                if is_full_due || !due.is_empty() {
                    return Ok((!is_full_due).then_some(due));
                }
                due_at = None;
                continue;
            }
            if self.news.has_any() && due_at.is_none() {
                due_at = Some(now + AFTER_NEWS);
                continue;
            }
            let deadline = next.unwrap_or(now + POLL_EVERY);
            // Events that only add to the news change no deadline, and there may be thousands.
            loop {
                tokio::select! {
                    () = sleep_until(deadline) => break,
                    () = self.news.take_in() => {}
                }
                if due_at.is_none() || next.is_none() || self.news.outage.is_some() {
                    break;
                }
            }
            if self.news.take_new_failure() {
                self.start_watches();
            }
        }
    }

    /// The apps that are to be read again though no watch says so, by when.
    fn rechecks(&self) -> BTreeMap<Instant, Vec<App>> {
        let mut rechecks: BTreeMap<Instant, Vec<App>> = BTreeMap::new();
        for (app, state) in self.states.iter().filter(|(_, state)| state.recheck != Recheck::Never) {
            let Some((read_at, changed_at)) = self.times.get(app) else { continue };
            let pause = match state.recheck {
                Recheck::Always => RECHECK_EVERY,
                Recheck::WhileRecent if *read_at - *changed_at < RECENT_FOR => RECHECK_EVERY,
                _ => POLL_EVERY,
            };
            rechecks.entry(*read_at + pause).or_default().push(app.clone());
        }
        rechecks
    }

    /// Compares the news with the states, and forgets it.
    fn changed_apps(&mut self) -> BTreeSet<App> {
        let sightings = self.news.take_sightings();
        let is_new = |app: &&App| self.scope.covers(app) && !self.states.contains_key(app);
        let changed = self.states.values().filter(|state| state.basis.iter().any(|seen| sightings.outdates(seen)));
        sightings.apps.iter().filter(is_new).chain(changed.map(|state| &state.app)).cloned().collect()
    }

    /// Takes in a reading of `scope`, and says whether any state has changed.
    fn take_states(&mut self, scope: &Scope, reading: AppStates) -> bool {
        let now = Instant::now();
        let count = self.states.len();
        self.states.retain(|app, _| !scope.covers(app) || reading.contains_key(app));
        self.times.retain(|app, _| self.states.contains_key(app));
        let mut has_changed = self.states.len() < count;
        for (app, state) in reading {
            let times = self.times.entry(app.clone()).or_insert((now, now));
            times.0 = now;
            if self.states.get(&app) != Some(&state) {
                times.1 = now;
                self.states.insert(app, state);
                has_changed = true;
            }
        }
        has_changed
    }

    /// Starts the watches that the scope and the apps need.
    fn start_watches(&mut self) {
        let mut wanted: HashMap<(GroupKind, &'static str), BTreeSet<&str>> = HashMap::new();
        for book in [RECORDS, GATES, LOCKS] {
            wanted.insert((GroupKind::new(book.group, book.kind), book.label), self.scope.namespaces());
        }
        for Seen { id, label, .. } in self.states.values().flat_map(|state| &state.basis) {
            wanted.entry((id.group_kind(), label)).or_default().insert(&id.namespace);
        }
        for ((kind, label), namespaces) in wanted {
            self.news.watch(&self.cluster, &kind, label, &namespaces);
        }
        if self.news.is_blind() {
            self.full_reading_at.get_or_insert(Instant::now() + POLL_EVERY);
        }
    }
}
