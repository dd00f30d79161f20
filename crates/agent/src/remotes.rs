//! Follows the other repositories, refs and artifacts that the project's apps name.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use windlass_fetch::{Remote, Revision};
use windlass_manifest::Diagnostic;
use windlass_render::{Hints, Revisions};

/// How long one remote may take to say what it stands for.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long a fetch of the agent's own repository waits for the others. A later one takes the answers that are slower.
const WAITED_FOR: Duration = Duration::from_secs(1);
const ASKED_AT_ONCE: usize = 8;

type Answer = Result<Revision, Diagnostic>;

pub(crate) struct Remotes {
    /// What each remote stands for in the project that is followed.
    revisions: Revisions,
    asking: HashMap<Remote, JoinHandle<Option<Answer>>>,
    /// The remotes that did not answer when they were last asked.
    troubles: HashMap<Remote, Diagnostic>,
    slots: Arc<Semaphore>,
}

impl Remotes {
    pub fn new() -> Self {
        let (revisions, asking, troubles) = Default::default();
        Self { revisions, asking, troubles, slots: Arc::new(Semaphore::new(ASKED_AT_ONCE)) }
    }

    /// Revisions for a new reading, which does not wait again for a remote that is known to be away.
    pub fn fresh(&self) -> Revisions {
        let answers = self.troubles.iter().map(|(remote, trouble)| (remote.clone(), Err(trouble.clone()))).collect();
        Revisions::with_hints(Hints { answers, patience: PATIENCE })
    }

    /// Follows the remotes of a new reading from now on.
    pub fn follow(&mut self, revisions: Revisions) {
        self.revisions = revisions;
        // An answer from before the reading would seem to move its remote back.
        self.asking.clear();
    }

    /// Asks each remote that has been used, and returns one that now stands for something else.
    pub async fn moved(&mut self) -> Option<Remote> {
        let used = self.revisions.used();
        self.troubles.retain(|remote, _| used.contains_key(remote));
        for remote in used.keys() {
            self.asking.entry(remote.clone()).or_insert_with(|| tokio::spawn(ask(remote.clone(), self.slots.clone())));
        }
        let waits = self.asking.iter_mut().map(|(remote, asking)| async move {
            Some((remote.clone(), timeout(WAITED_FOR, asking).await.ok()?.ok().flatten()))
        });
        let mut moved = None;
        for (remote, answer) in join_all(waits).await.into_iter().flatten() {
            self.asking.remove(&remote);
            let Some(answer) = answer else { continue };
            self.revisions.set_trouble(&remote, answer.as_ref().err().cloned());
            match answer {
                Ok(now) => {
                    self.troubles.remove(&remote);
                    if used.get(&remote).is_some_and(|known| known.revision.as_ref() != Some(&now)) {
                        moved = Some(remote);
                    }
                }
                Err(trouble) => _ = self.troubles.insert(remote, trouble),
            }
        }
        moved
    }

    pub fn troubles(&self) -> impl Iterator<Item = (&Remote, &Diagnostic)> {
        self.troubles.iter()
    }
}

async fn ask(remote: Remote, slots: Arc<Semaphore>) -> Option<Answer> {
    let _slot = slots.acquire().await.ok()?;
    let began = Instant::now();
    let is_in_time = move || match began.elapsed() < PATIENCE {
        true => Ok(()),
        false => Err(Diagnostic::error(format!("it has not answered within {} s", PATIENCE.as_secs()))),
    };
    tokio::task::spawn_blocking(move || remote.resolve(is_in_time)).await.ok()
}
