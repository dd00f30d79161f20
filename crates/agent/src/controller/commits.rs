//! Decides which commit is followed, and which of its units this replica keeps track of.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use futures::FutureExt;
use jiff::Timestamp;
use tokio::time::Instant;
use windlass_deploy::{Agent, Deployer, Overrides, Project};
use windlass_manifest::Diagnostic;
use windlass_plan::{App, CommitNote, Explanation, Report, Reported};

use super::tracked::{Tracked, UnitKey};
use super::{Controller, Work};
use crate::health::EarlierOutages;
use crate::reconcile::{Commit, Environment};
use crate::source::{Fetch, FetchResult};
use crate::{Notice, Reason};

/// Why the units are shared out anew.
#[derive(PartialEq)]
enum Occasion {
    NewCommit,
    /// The units that become this replica's were another's, which may have seen a newer commit.
    ReplicasChanged,
}

impl Controller<'_> {
    pub(super) fn on_fetch(&mut self, Fetch { began, result, troubles }: Fetch) {
        let has_troubles = !troubles.is_empty();
        for trouble in troubles {
            let notice = Notice::new(Reason::FetchFailed, "the apps that need it stay as they are");
            self.notifier.about_agent(notice.because(trouble));
        }
        let has_failed = matches!(result, FetchResult::Unreachable(_));
        let is_new = matches!(result, FetchResult::NewCommit { .. });
        self.metrics.count_fetch(has_failed);
        if !has_failed {
            self.metrics.bad_commit.set(matches!(result, FetchResult::BadCommit { .. }).into());
        }
        let recovery = Notice::new(Reason::FetchRecovered, "the remote answers again");
        if self.fetch_failure.is_some() && !has_failed {
            self.notifier.log_and_publish(recovery.clone(), None);
        }
        self.note_trouble(&result);

        match result {
            FetchResult::SameCommit => self.confirmed_at = Some(began),
            FetchResult::NewCommit { id, note, occasion, project, checkout } => {
                let warnings = project.warnings.clone();
                self.follow(id.clone(), note, *project, checkout);
                self.notifier.about_agent(Notice::new(Reason::NewCommit, occasion).at(&id));
                for warning in warnings {
                    self.notifier
                        .about_agent(Notice::new(Reason::Warning, "the project has a warning").because(warning));
                }
                self.metrics.set_commit(&id);
                self.confirmed_at = Some(began);
                self.look_for_orphans();
            }
            FetchResult::BadCommit { id, problems } => {
                let notice = Notice::new(Reason::BadCommit, "the project cannot be read, so the apps stay as they are");
                self.notifier.about_agent(notice.at(&id).because(problems));
            }
            FetchResult::Unreachable(why) => {
                self.notifier.about_agent(Notice::new(Reason::FetchFailed, "the apps stay as they are").because(why));
            }
        }
        // The remote that had failed may have been another one, or have failed for another process.
        let is_recovered = !has_failed && !has_troubles && self.notifier.is_speaker;
        if is_recovered && (is_new || !self.has_announced_recovery) {
            self.notifier.announce(&recovery);
        }
        self.has_announced_recovery = is_recovered;
        if self.commit.is_none() {
            self.work.push(deployed_apps(self.environment).map(Work::Deployed).boxed_local());
        }
    }

    /// Keeps what is wrong with the remote or its newest commit, for the Lease to tell.
    fn note_trouble(&mut self, result: &FetchResult) {
        let report = |commit, problems: &[Diagnostic]| Report {
            state: Reported::Refused,
            commit,
            since: Timestamp::now(),
            explanation: Explanation::of(problems),
        };
        match result {
            FetchResult::Unreachable(why) => {
                self.fetch_failure.get_or_insert_with(|| report(None, std::slice::from_ref(why)));
            }
            FetchResult::BadCommit { id, problems } => {
                let new = report(Some(id.clone()), problems);
                let known = self.bad_commit.take().filter(|known| known.says_the_same(&new));
                (self.fetch_failure, self.bad_commit) = (None, known.or(Some(new)));
            }
            FetchResult::NewCommit { .. } | FetchResult::SameCommit => {
                (self.fetch_failure, self.bad_commit) = (None, None)
            }
        }
    }

    /// Lets the deployed apps stand in for a commit, unless one has been read meanwhile.
    pub(super) fn on_deployed(&mut self, apps: Vec<App>) {
        if self.commit.is_none() && !apps.is_empty() {
            self.follow(String::new(), None, Project::of_deployed(apps), Arc::default());
        }
    }

    fn follow(&mut self, id: String, note: Option<CommitNote>, project: Project, checkout: Arc<PathBuf>) {
        let Environment { settings, clusters, others, .. } = self.environment;
        let agent = Agent {
            repository: settings.name(),
            source: others.own_source.clone(),
            commit: id.clone(),
            commit_note: note,
            timeout: settings.timeout,
        };
        let overrides =
            Overrides { agent: Some(agent), confine_to: Some(checkout.to_path_buf()), ..Overrides::default() };
        let deployer = Deployer::new(project, clusters, overrides);
        let commit = Rc::new(Commit { id, deployer, _checkout: checkout });
        self.notifier.follow(commit.clone());
        self.commit = Some(commit.clone());
        self.cache_used_at = None;
        for unit in self.units.values_mut() {
            unit.schedule.is_behind = true;
            unit.reported_hold = None;
        }
        self.share_out(Occasion::NewCommit);
        self.look_for_untouched(commit);
    }

    pub(super) fn on_replicas(&mut self) {
        let view = self.replicas.view.borrow().clone();
        if let Some(why) = view.trouble {
            let notice = Notice::new(Reason::LeaseNotRenewed, "other replicas will take this one for dead");
            self.notifier.about_agent(notice.because(why));
        }
        if self.living != view.living {
            self.living = view.living;
            self.notifier.is_speaker = self.replicas.is_ours("");
            self.metrics.replicas.set(self.living.len() as i64);
            let text = format!("{} alive; this is {}", self.living.len(), self.replicas.lease.name);
            self.notifier.about_agent(Notice::new(Reason::Replicas, text));
            self.share_out(Occasion::ReplicasChanged);
        }
    }

    /// Keeps track of this replica's units, and of those that they wait for.
    fn share_out(&mut self, occasion: Occasion) {
        let Some(commit) = &self.commit else { return };
        let units = &commit.deployer.project().units;
        let is_ours: Vec<bool> = units.iter().map(|unit| self.replicas.is_ours(&unit.app)).collect();
        let mut is_needed = is_ours.clone();
        for (index, unit) in units.iter().enumerate().rev() {
            if is_needed[index] {
                for &earlier in &unit.after {
                    is_needed[earlier] = true;
                }
            }
        }

        let now = Instant::now();
        // What the Events said is out of date for a unit that comes from another replica.
        self.earlier_outages = EarlierOutages::default();
        let mut before = std::mem::take(&mut self.units);
        self.order.clear();
        for (index, unit) in units.iter().enumerate().filter(|(index, _)| is_needed[*index]) {
            let key = UnitKey::of(unit);
            let mut tracked = match before.remove(&key) {
                Some(known) if known.is_ours == is_ours[index] => known,
                _ => {
                    let mut new = Tracked::new(is_ours[index], now);
                    if occasion == Occasion::ReplicasChanged {
                        new.schedule.require_fetch(now);
                        self.fetch_wanted.notify_one();
                    }
                    new
                }
            };
            tracked.index = index;
            tracked.hold = None;
            tracked.shown_state = None;
            tracked.shown_health = None;
            tracked.shown_outage = None;
            self.order.push(key.clone());
            self.units.insert(key, tracked);
        }
        self.metrics.clear_app_states();
        self.show_states();
    }

    /// Looks for the apps that have left the project. One replica does so for all.
    pub(super) fn look_for_orphans(&mut self) {
        match self.commit.clone() {
            Some(commit) if self.replicas.is_ours("") => {
                self.work.push(async move { Work::Orphans(commit.deployer.orphans().await) }.boxed_local());
            }
            _ => {
                self.metrics.orphans.set(0);
            }
        }
    }
}

/// The apps of the home cluster whose records name this agent, as far as they can be listed.
async fn deployed_apps(Environment { settings, clusters, .. }: &Environment) -> Vec<App> {
    let Ok(deployed) = windlass_deploy::deployed_apps(clusters).await else { return Vec::new() };
    let mut apps = Vec::new();
    for summary in deployed {
        let is_wanted = settings.apps.is_empty() || settings.apps.contains(&summary.app.name);
        // Only its document says whether an included app may be repaired, and by whom.
        if is_wanted && summary.included.is_none() && summary.agent == Some(settings.name()) {
            apps.push(summary.app);
        }
    }
    apps
}
