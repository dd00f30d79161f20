//! How the conductor and a pass that is under way reach each other.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};

use tokio::sync::{mpsc, watch};
use windlass_engine::Event;
use windlass_manifest::ObjectId;
use windlass_plan::Action;
use windlass_rollout::CanaryPosition;

use super::Assignment;

#[derive(Default)]
pub(crate) struct Control {
    stop: watch::Sender<bool>,
    /// The same unit in a later commit.
    pub(super) newer: watch::Sender<Option<Rc<Assignment>>>,
    pub(super) doings: Doings,
}

/// What a run's events say that it is doing.
#[derive(Default)]
pub(super) struct Doings {
    is_waiting: watch::Sender<bool>,
    hooks: watch::Sender<HashSet<ObjectId>>,
    moves: Mutex<Option<mpsc::UnboundedSender<CanaryPosition>>>,
}

impl Control {
    pub fn stop(&self) {
        self.stop.send_replace(true);
    }

    pub(super) async fn stopped(&self) {
        let _ = self.stop.subscribe().wait_for(|stop| *stop).await;
    }

    /// The pass gives way if the unit's manifests have changed.
    pub fn offer(&self, newer: Rc<Assignment>) {
        self.newer.send_replace(Some(newer));
    }

    pub fn was_offered(&self, commit: &str) -> bool {
        self.newer.borrow().as_ref().is_some_and(|it| it.commit.id == commit)
    }

    /// It has come to wait for the cluster, and so takes little of the processors.
    pub fn is_waiting(&self) -> bool {
        *self.doings.is_waiting.borrow()
    }
}

impl Doings {
    pub fn note(&self, event: Event) {
        match event {
            Event::Written { object, action: Action::Hook } => self.hooks.send_modify(|it| _ = it.insert(object)),
            Event::Done { object, .. } | Event::Failed { object, .. } => {
                self.hooks.send_modify(|it| _ = it.remove(&object))
            }
            Event::Waiting { .. } | Event::AwaitingLock { .. } => drop(self.is_waiting.send_replace(true)),
            Event::Canary(position) => {
                self.is_waiting.send_replace(true);
                let moves = self.moves.lock().unwrap_or_else(PoisonError::into_inner);
                moves.iter().for_each(|moves| drop(moves.send(position.clone())));
            }
            _ => {}
        }
    }

    /// The positions that a canary reaches from now on.
    pub fn moves(&self) -> mpsc::UnboundedReceiver<CanaryPosition> {
        let (sender, receiver) = mpsc::unbounded_channel();
        *self.moves.lock().unwrap_or_else(PoisonError::into_inner) = Some(sender);
        receiver
    }

    /// The next revision would delete a hook that is still running, and that may be a migration.
    pub async fn between_hooks(&self) {
        let _ = self.hooks.subscribe().wait_for(HashSet::is_empty).await;
    }
}
