//! Says which replica looks after which app.

mod leases;
mod others;

use std::collections::BTreeSet;
use std::time::Duration;

use leases::OwnLease;
pub(crate) use others::{Liveness, OtherAgents};
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use windlass_deploy::CancellationToken;
use windlass_engine::Cluster;
use windlass_fetch::address::place;
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::AgentSource;

use crate::Settings;

const RENEW_EVERY: Duration = Duration::from_secs(3);
const LEAVE_WITHIN: Duration = Duration::from_secs(5);

/// What this replica knows of the others.
#[derive(Clone, PartialEq)]
pub(crate) struct View {
    /// The names of the replicas that were alive when their Leases were last read.
    pub living: BTreeSet<String>,
    /// Why this replica's Lease could not be renewed the last time.
    pub trouble: Option<Diagnostic>,
}

pub(crate) struct Replicas {
    pub lease: ObjectId,
    pub view: watch::Receiver<View>,
    stop: CancellationToken,
    renewals: JoinHandle<()>,
}

impl Replicas {
    /// Joins the agents that follow the same part of the same project.
    pub async fn join(home: &Cluster, source: &AgentSource, settings: &Settings) -> Result<Self, Diagnostic> {
        let Settings { repository, reference, path, apps, targets, .. } = settings;
        let part = [apps, targets].map(BTreeSet::from_iter);
        let group = leases::label_value(&format!("{} {reference} {part:?}", place(repository, path)));
        let mut own = OwnLease::new(home, source, group);
        let lease = own.id.clone();
        let (sender, view) = watch::channel(View { living: own.renew().await?, trouble: None });
        let stop = CancellationToken::new();
        // The renewals have a task of their own, so that a thousand plans cannot make this replica look dead.
        let renewals = tokio::spawn(renew_until(stop.clone(), own, sender));
        Ok(Self { lease, view, stop, renewals })
    }

    pub fn is_ours(&self, app: &str) -> bool {
        owner(app, &self.view.borrow().living) == Some(&self.lease.name)
    }

    pub async fn leave(self) {
        self.stop.cancel();
        let _ = self.renewals.await;
    }
}

async fn renew_until(stop: CancellationToken, mut own: OwnLease, view: watch::Sender<View>) {
    stop.run_until_cancelled(async {
        loop {
            sleep(RENEW_EVERY).await;
            let next = match own.renew().await {
                Ok(living) => View { living, trouble: None },
                Err(why) => View { living: view.borrow().living.clone(), trouble: Some(why) },
            };
            if *view.borrow() != next {
                view.send_replace(next);
            }
        }
    })
    .await;
    let _ = timeout(LEAVE_WITHIN, own.remove()).await;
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
