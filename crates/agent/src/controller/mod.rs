//! The one task that owns the agent's state: it takes in news, and starts the reconciles that are due.

mod bulletin;
mod commits;
mod dispatch;
mod health;
mod outcomes;
mod pace;
mod tracked;
mod untouched;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

pub(crate) use bulletin::Progress;
use futures::StreamExt;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use health::EndedLook;
use pace::Pace;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};
use tracked::{Tracked, UnitKey};
use windlass_deploy::CancellationToken;
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{App, Report};

use crate::drift::{ClusterNews, DriftWatcher};
use crate::health::{ClusterLooks, EarlierOutages};
use crate::metrics::Metrics;
use crate::notifier::Notifier;
use crate::reconcile::{Assignment, Commit, Conclusion, Control, Environment, Findings, Update};
use crate::replicas::Replicas;
use crate::schedule::Task;
use crate::source::GitPoller;
use crate::{Notice, Reason};

const TICK: Duration = Duration::from_millis(250);
/// How long renders share what they fetch and decrypt. Later ones must see what has changed since.
const CACHE_LASTS: Duration = Duration::from_secs(30);
const TIDY_EVERY: Duration = Duration::from_secs(60);
/// How long the reconciles get to give their locks back when the agent stops.
const STOP_WITHIN: Duration = Duration::from_secs(15);

/// The result of work that has run beside the controller.
enum Work {
    Reconcile(Box<Finished>),
    Orphans(Vec<Diagnostic>),
    /// The apps of the home cluster whose records name this agent.
    Deployed(Vec<App>),
    /// The indexes of the units that a commit has left alone.
    Untouched(Rc<Commit>, Vec<usize>),
}

/// A reconcile that is under way.
struct Running {
    task: Task,
    assignment: Assignment,
    control: Rc<Control>,
    began: Instant,
}

/// A reconcile that has ended.
struct Finished {
    assignment: Assignment,
    task: Task,
    began: Instant,
    conclusion: Conclusion,
    findings: Findings,
}

/// The units that watch each object. It may name some that no longer do.
#[derive(Default)]
struct Watchers(HashMap<ObjectId, HashSet<UnitKey>>);

impl Watchers {
    fn add(&mut self, key: &UnitKey, unit: &Tracked) {
        for watched in unit.watched() {
            self.0.entry(watched.id.clone()).or_default().insert(key.clone());
        }
    }
}

pub(crate) struct Controller<'a> {
    environment: &'a Environment,
    metrics: &'a Metrics,
    notifier: Notifier<'a>,
    replicas: Replicas,
    /// The replicas among which the apps were last shared out.
    living: BTreeSet<String>,

    /// The newest commit whose project could be read. Until there is one, the apps that the records give to this agent
    /// stand in for it, and are only repaired.
    commit: Option<Rc<Commit>>,
    /// When the last fetch began that found `commit` to be the newest of all.
    confirmed_at: Option<Instant>,
    fetch_wanted: Rc<Notify>,
    /// Set while the remote cannot be reached.
    fetch_failure: Option<Report>,
    /// The destinations have been told that every remote answers, and none has failed since.
    has_announced_recovery: bool,
    /// Set while the project of the newest commit cannot be read.
    bad_commit: Option<Report>,

    /// This replica's units, and those that they come after.
    units: HashMap<UnitKey, Tracked>,
    /// The keys of `units`, in the order of the project.
    order: Vec<UnitKey>,
    running: HashMap<UnitKey, Running>,
    work: FuturesUnordered<LocalBoxFuture<'a, Work>>,
    update_sender: mpsc::UnboundedSender<Update>,
    updates: mpsc::UnboundedReceiver<Update>,

    drift_watcher: DriftWatcher,
    watchers: Watchers,
    looks: FuturesUnordered<LocalBoxFuture<'a, EndedLook>>,
    /// The looks at health that are at each context's cluster.
    cluster_looks: HashMap<Option<String>, ClusterLooks>,
    earlier_outages: EarlierOutages,
    /// When the first reconcile since the render cache was last cleared began.
    cache_used_at: Option<Instant>,
    tidied_at: Instant,
    /// When reconciles and looks are started between two ticks.
    dispatch: Pace,
}

impl<'a> Controller<'a> {
    pub fn new(environment: &'a Environment, metrics: &'a Metrics, notifier: Notifier<'a>, replicas: Replicas) -> Self {
        let (update_sender, updates) = mpsc::unbounded_channel();
        Self {
            environment,
            metrics,
            notifier,
            replicas,
            living: BTreeSet::new(),
            commit: None,
            confirmed_at: None,
            fetch_wanted: Rc::default(),
            fetch_failure: None,
            has_announced_recovery: false,
            bad_commit: None,
            units: HashMap::new(),
            order: Vec::new(),
            running: HashMap::new(),
            work: FuturesUnordered::new(),
            update_sender,
            updates,
            drift_watcher: DriftWatcher::default(),
            watchers: Watchers::default(),
            looks: FuturesUnordered::new(),
            cluster_looks: HashMap::new(),
            earlier_outages: EarlierOutages::default(),
            cache_used_at: None,
            tidied_at: Instant::now(),
            dispatch: Pace::default(),
        }
    }

    pub async fn run(mut self, poller: GitPoller, stop: CancellationToken) {
        let fetch_wanted = self.fetch_wanted.clone();
        let pushed = self.replicas.pushed_anywhere.clone();
        let mut fetches = pin!(poller.fetches(&fetch_wanted, &pushed));
        let mut replicas = self.replicas.view.clone();
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        self.on_replicas();
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                Some(fetch) = fetches.next() => self.on_fetch(fetch),
                Ok(()) = replicas.changed() => self.on_replicas(),
                news = self.drift_watcher.next() => self.on_cluster_news(news),
                Some(update) = self.updates.recv() => self.on_update(update),
                Some(work) = self.work.next() => {
                    self.on_work(work);
                    self.dispatch.request();
                }
                () = self.dispatch.due() => {
                    let began = Instant::now();
                    self.start_what_is_due();
                    self.start_looks(0);
                    self.dispatch.on_done(began);
                }
                Some(look) = self.looks.next() => self.on_look(look),
                Some(warning) = self.notifier.notifications.trouble() => self.notifier.about_destination(warning),
                _ = ticks.tick() => self.on_tick(),
            }
        }
        // A look that is no longer polled must not keep a connection from the reconciles.
        self.looks.clear();
        for running in self.running.values() {
            running.control.stop.cancel();
        }
        // A release that ends now has to be announced, since no successor will find it news.
        let ending = async {
            while let Some(work) = self.work.next().await {
                self.on_work(work);
            }
        };
        let _ = timeout(STOP_WITHIN, ending).await;
        // The other replicas take the apps over without waiting for a slow destination.
        let (warnings, ()) = tokio::join!(self.notifier.notifications.flush(), self.replicas.leave());
        for warning in warnings {
            self.notifier.about_destination(warning);
        }
    }

    fn on_update(&mut self, Update { notice, location }: Update) {
        self.notifier.about_app(notice, location.as_ref());
    }

    fn on_cluster_news(&mut self, news: ClusterNews) {
        let now = Instant::now();
        match news {
            ClusterNews::Changed(id) => {
                for key in self.watchers.0.get(&id).unwrap_or(&HashSet::new()) {
                    if let Some(unit) = self.units.get_mut(key) {
                        unit.compare_soon(now);
                        unit.look_if_record(&id, now);
                    }
                }
                return;
            }
            ClusterNews::Touched(id) => {
                for key in self.watchers.0.get(&id).unwrap_or(&HashSet::new()) {
                    if let Some(unit) = self.units.get_mut(key) {
                        unit.health.compare_soon();
                        unit.look_if_record(&id, now);
                    }
                }
                return;
            }
            ClusterNews::Listed => {}
            ClusterNews::WatchFailed(why) => {
                // The server's message may name a namespace, and so hold a secret value.
                let why = self.commit.as_ref().map_or(why.clone(), |commit| commit.deployer.masked(&why));
                let notice = Notice::new(Reason::WatchFailed, "drift in this kind is noticed only once an interval");
                self.notifier.about_agent(notice.because(why));
            }
        }
        for unit in self.units.values_mut() {
            unit.compare_soon(now);
        }
    }

    fn on_work(&mut self, work: Work) {
        match work {
            Work::Reconcile(finished) => {
                // What a reconcile has said on its way comes before its result.
                while let Ok(update) = self.updates.try_recv() {
                    self.on_update(update);
                }
                self.on_reconciled(*finished);
            }
            Work::Deployed(apps) => self.on_deployed(apps),
            Work::Untouched(commit, indexes) => self.on_untouched(&commit, indexes),
            Work::Orphans(orphans) => {
                self.metrics.orphans.set(orphans.len() as i64);
                for orphan in orphans {
                    self.notifier.about_agent(Notice::new(Reason::Orphaned, "it is left running").because(orphan));
                }
            }
        }
    }

    fn on_tick(&mut self) {
        self.metrics.on_tick(self.confirmed_at.is_some() && self.replicas.view.borrow().trouble.is_none());
        self.compare_with_clusters();
        // A resync comes after half of its period at the soonest, and has to fetch anew.
        let cache_lasts = CACHE_LASTS.min(self.environment.settings.resync / 2);
        if self.cache_used_at.take_if(|at| at.elapsed() > cache_lasts).is_some()
            && let Some(commit) = &self.commit
        {
            commit.deployer.clear_cache();
        }
        if self.tidied_at.elapsed() > TIDY_EVERY {
            self.tidy();
        }
        self.follow_health();
        let gates = self.start_what_is_due();
        self.show_states();
        self.publish(&gates);
    }

    fn compare_with_clusters(&mut self) {
        let now = Instant::now();
        let mut with_new_inputs = Vec::new();
        for (key, unit) in &mut self.units {
            if let Some(running) = self.running.get(key) {
                if unit.record.as_ref().is_some_and(|record| self.drift_watcher.is_newly_suspended(record)) {
                    running.control.stop.cancel();
                }
                if running.control.compare_inputs(&mut self.drift_watcher) {
                    with_new_inputs.push(unit.index);
                }
                continue;
            }
            let needs = unit.compare(&mut self.drift_watcher, now, self.environment.settings.interval);
            if needs.fetch {
                self.fetch_wanted.notify_one();
            }
            if needs.earlier_stages {
                with_new_inputs.push(unit.index);
            }
        }
        if let Some(commit) = self.commit.clone() {
            for index in with_new_inputs {
                self.recheck_earlier_stages(&Assignment { commit: commit.clone(), index });
            }
        }
    }

    /// Has the units before this one rendered again, so that a change which came with no commit reaches them first.
    fn recheck_earlier_stages(&mut self, assignment: &Assignment) {
        let project = assignment.commit.deployer.project();
        for index in project.ancestors(assignment.index) {
            if let Some(earlier) = self.units.get_mut(&UnitKey::of(&project.units[index])) {
                earlier.schedule.require_compare();
            }
        }
    }

    /// Ends the watches that no unit needs any more, and looks whether the orphans are still there.
    fn tidy(&mut self) {
        self.tidied_at = Instant::now();
        self.drift_watcher.retain(self.units.values().flat_map(Tracked::watched));
        self.watchers = Watchers::default();
        for (key, unit) in &self.units {
            self.watchers.add(key, unit);
        }
        if self.metrics.orphans.get() > 0 {
            self.look_for_orphans();
        }
    }

    fn show_states(&mut self) {
        let mut counts = HashMap::new();
        for (key, unit) in self.units.iter_mut().filter(|(_, unit)| unit.is_ours) {
            let state = unit.state();
            *counts.entry(state).or_insert(0) += 1;
            let before = unit.shown_state.replace(state);
            if before != Some(state) {
                self.metrics.set_app_state(&key.app, key.target.as_deref(), before, state);
            }
            let has_outage = unit.health.is_alarmed();
            if unit.shown_outage.replace(has_outage) != Some(has_outage) {
                self.metrics.set_app_outage(&key.app, key.target.as_deref(), has_outage);
            }
            let Some(health) = unit.health.latest.as_ref().map(|latest| latest.status) else { continue };
            let before = unit.shown_health.replace(health);
            if before != Some(health) {
                self.metrics.set_app_health(&key.app, key.target.as_deref(), before, health);
            }
        }
        self.metrics.set_app_counts(&counts);
    }
}
