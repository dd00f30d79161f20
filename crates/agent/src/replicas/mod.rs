//! Says which replica looks after which app.

mod leases;
mod others;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use leases::OwnLease;
pub(crate) use others::{Liveness, OtherAgents};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use windlass_deploy::CancellationToken;
use windlass_engine::Cluster;
use windlass_fetch::address::place;
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{AgentSource, Bulletin};

use crate::Settings;
use crate::controller::Progress;

const RENEW_EVERY: Duration = Duration::from_secs(3);
/// The least time between two renewals, however much there is to tell.
const BETWEEN_RENEWALS: Duration = Duration::from_millis(300);
const LEAVE_WITHIN: Duration = Duration::from_secs(5);

/// What a replica tells the others, in its Lease.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Note {
    /// How many pushes it has been told of.
    pushes: u64,
    pub progress: Option<Progress>,
}

/// What this replica knows of the others.
#[derive(Clone, PartialEq)]
pub(crate) struct View {
    /// The names of the replicas that were alive when their Leases were last read.
    pub living: BTreeSet<String>,
    pub notes: BTreeMap<String, Note>,
    /// Why this replica's Lease could not be renewed the last time.
    pub trouble: Option<Diagnostic>,
}

pub(crate) struct Replicas {
    pub lease: ObjectId,
    /// The name that the replicas' Leases begin with.
    pub group_name: String,
    pub view: watch::Receiver<View>,
    /// Is notified when any replica has been told of a push.
    pub pushed_anywhere: Arc<Notify>,
    pushed_here: Arc<Notify>,
    news: watch::Sender<(Bulletin, Option<Progress>)>,
    stop: CancellationToken,
    renewals: JoinHandle<()>,
}

/// The task that renews this replica's Lease.
struct Renewals {
    own: OwnLease,
    view: watch::Sender<View>,
    news: watch::Receiver<(Bulletin, Option<Progress>)>,
    pushed_here: Arc<Notify>,
    pushed_anywhere: Arc<Notify>,
    pushes: u64,
    /// The pushes of each other replica, as far as they have led to a fetch here.
    known_pushes: BTreeMap<String, u64>,
}

impl Replicas {
    /// Joins the agents that follow the same part of the same project.
    ///
    /// One that `takes_pushes` watches the Leases of the others, and so hears of theirs before its next renewal.
    pub async fn join(
        home: &Cluster,
        source: &AgentSource,
        settings: &Settings,
        takes_pushes: bool,
    ) -> Result<Self, Diagnostic> {
        let Settings { repository, reference, path, apps, targets, .. } = settings;
        let part = [apps, targets].map(BTreeSet::from_iter);
        let group = leases::label_value(&format!("{} {reference} {part:?}", place(repository, path)));
        let group_name = format!("windlass-agent.{group}");
        let mut own = OwnLease::new(home, source, group);
        let lease = own.id.clone();
        let notes = own.renew(&Bulletin::default(), &Note::default()).await?;
        let known_pushes = notes.iter().map(|(name, note)| (name.clone(), note.pushes)).collect();
        let (sender, view) = watch::channel(View::of(notes));
        let (news, to_tell) = watch::channel(Default::default());
        let (stop, pushed_here, pushed_anywhere): (CancellationToken, Arc<Notify>, Arc<Notify>) = Default::default();
        let renewals = Renewals {
            own,
            view: sender,
            news: to_tell,
            pushed_here: pushed_here.clone(),
            pushed_anywhere: pushed_anywhere.clone(),
            pushes: 0,
            known_pushes,
        };
        // The renewals have a task of their own, so that a thousand plans cannot make this replica look dead.
        let renewals = tokio::spawn(renewals.run(stop.clone(), takes_pushes));
        Ok(Self { lease, group_name, view, pushed_anywhere, pushed_here, news, stop, renewals })
    }

    pub fn is_ours(&self, app: &str) -> bool {
        owner(app, &self.view.borrow().living) == Some(&self.lease.name)
    }

    /// What a hook calls, to make every replica fetch. This one does so without waiting for its Lease.
    pub fn on_push(&self) -> impl Fn() + Clone + Send + Sync + use<> {
        let both = [self.pushed_anywhere.clone(), self.pushed_here.clone()];
        move || both.iter().for_each(|pushed| pushed.notify_one())
    }

    /// Has the Lease say this from now on.
    pub fn tell(&self, bulletin: Bulletin, progress: Option<Progress>) {
        let news = (bulletin, progress);
        if *self.news.borrow() != news {
            self.news.send_replace(news);
        }
    }

    pub async fn leave(self) {
        self.stop.cancel();
        let _ = self.renewals.await;
    }
}

impl View {
    fn of(notes: BTreeMap<String, Note>) -> Self {
        Self { living: notes.keys().cloned().collect(), notes, trouble: None }
    }
}

impl Renewals {
    async fn run(mut self, stop: CancellationToken, watches: bool) {
        let mut notes = if watches { self.own.watch_notes() } else { futures::stream::empty().boxed() }.fuse();
        let renewing = async {
            loop {
                let due = Instant::now() + RENEW_EVERY;
                sleep(BETWEEN_RENEWALS).await;
                loop {
                    tokio::select! {
                        () = sleep_until(due) => break,
                        Ok(()) = self.news.changed() => break,
                        () = self.pushed_here.notified() => {
                            self.pushes += 1;
                            break;
                        }
                        Some((name, note)) = notes.next() => self.hear_of_pushes(&name, &note),
                    }
                }
                self.renew().await;
            }
        };
        stop.run_until_cancelled(renewing).await;
        let _ = timeout(LEAVE_WITHIN, self.own.remove()).await;
    }

    async fn renew(&mut self) {
        let (bulletin, progress) = self.news.borrow_and_update().clone();
        let next = match self.own.renew(&bulletin, &Note { pushes: self.pushes, progress }).await {
            Ok(notes) => View::of(notes),
            Err(why) => View { trouble: Some(why), ..self.view.borrow().clone() },
        };
        for (name, note) in &next.notes {
            self.hear_of_pushes(name, note);
        }
        self.known_pushes.retain(|name, _| next.living.contains(name));
        if *self.view.borrow() != next {
            self.view.send_replace(next);
        }
    }

    fn hear_of_pushes(&mut self, replica: &str, note: &Note) {
        let known = self.known_pushes.entry(replica.into()).or_default();
        if note.pushes > *known && replica != self.own.id.name {
            *known = note.pushes;
            self.pushed_anywhere.notify_one();
        }
    }
}

/// The replica that has `app`. With rendezvous hashing, a replica that comes or goes moves only its own apps.
fn owner<'a>(app: &str, living: &'a BTreeSet<String>) -> Option<&'a str> {
    living.iter().max_by_key(|replica| Sha256::digest(format!("{replica} {app}"))).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn apps_are_shared_evenly_and_only_those_of_the_dead_move() {
        let three = BTreeSet::from(["a", "b", "c"].map(String::from));
        let two = BTreeSet::from(["a", "b"].map(String::from));
        let apps: Vec<_> = (0..900).map(|n| format!("app-{n}")).collect();
        for replica in &three {
            let share = apps.iter().filter(|app| owner(app, &three) == Some(replica)).count();
            assert!((250..350).contains(&share), "{replica} has {share}");
        }
        assert!(apps.iter().all(|app| owner(app, &three) == Some("c") || owner(app, &three) == owner(app, &two)));
    }
}
