//! Which replica looks after which app.

use std::collections::BTreeSet;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use windlass_engine::{Cluster, Peers};
use windlass_fetch::address::place;
use windlass_manifest::{Diagnostic, ObjectId};

use crate::Settings;

const RENEW_EVERY: Duration = Duration::from_secs(3);
const LEAVE_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq)]
pub(crate) struct View {
    /// As they were last seen.
    pub living: BTreeSet<String>,
    /// Why this replica's Lease could not be renewed the last time.
    pub trouble: Option<Diagnostic>,
}

pub(crate) struct Replicas {
    pub lease: ObjectId,
    pub view: watch::Receiver<View>,
    stop: oneshot::Sender<()>,
    keeper: JoinHandle<()>,
}

impl Replicas {
    /// Agents are replicas of each other if they follow the same part of the same project.
    pub async fn join(home: &Cluster, namespace: &str, settings: &Settings) -> Result<Self, Diagnostic> {
        let Settings { repository, reference, path, apps, targets, .. } = settings;
        let part = [apps, targets].map(BTreeSet::from_iter);
        let group = hex::encode(&Sha256::digest(format!("{} {reference} {part:?}", place(repository, path)))[..5]);
        let mut peers = Peers::new(home, namespace, &group);
        let (sender, view) = watch::channel(View { living: peers.beat().await?, trouble: None });
        let (lease, (stop, mut stopped)) = (peers.id().clone(), oneshot::channel());
        // A task of its own, so that a thousand plans cannot make this replica look dead.
        let keeper = tokio::spawn(async move {
            while timeout(RENEW_EVERY, &mut stopped).await.is_err() {
                let beat = tokio::select! { beat = peers.beat() => beat, _ = &mut stopped => break };
                let known = sender.borrow().living.clone();
                let next = View { trouble: beat.clone().err(), living: beat.unwrap_or(known) };
                sender.send_if_modified(|view| std::mem::replace(view, next.clone()) != next);
            }
            tokio::select! { () = peers.leave() => {}, () = sleep(LEAVE_WITHIN) => {} }
        });
        Ok(Self { lease, view, stop, keeper })
    }

    pub fn is_ours(&self, app: &str) -> bool {
        owner(app, &self.view.borrow().living) == Some(&self.lease.name)
    }

    pub async fn leave(self) {
        drop(self.stop);
        let _ = self.keeper.await;
    }
}

/// By rendezvous hashing: a replica that comes or goes moves only its own apps.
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
