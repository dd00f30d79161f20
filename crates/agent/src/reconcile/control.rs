//! How the controller and a reconcile that is under way reach each other.

use std::cell::Cell;
use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::watch;
use windlass_deploy::{CancellationToken, Deployer, Event, Unit};
use windlass_manifest::ObjectId;
use windlass_plan::Action;

/// A commit whose project can be read.
pub(crate) struct Commit {
    pub id: String,
    pub deployer: Deployer,
    /// Keeps the commit's files as they are.
    pub _checkout: Arc<PathBuf>,
}

/// A unit at a commit.
#[derive(Clone)]
pub(crate) struct Assignment {
    pub commit: Rc<Commit>,
    /// The unit's index in the commit's project.
    pub index: usize,
}

impl Assignment {
    pub fn unit(&self) -> &Unit {
        &self.commit.deployer.project().units[self.index]
    }
}

#[derive(Default)]
pub(crate) struct Control {
    pub stop: CancellationToken,
    /// The same unit in a later commit. The reconcile gives way to that if its manifests differ.
    pub(super) newer: watch::Sender<Option<Assignment>>,
    pub activity: Activity,
}

/// What a run's events say that it is doing.
#[derive(Default)]
pub(crate) struct Activity {
    is_waiting: Cell<bool>,
    running_hooks: watch::Sender<HashSet<ObjectId>>,
}

impl Control {
    /// Tells the reconcile of a later commit, unless it knows that one.
    pub fn offer(&self, newer: Assignment) {
        let is_known = self.newer.borrow().as_ref().is_some_and(|known| known.commit.id == newer.commit.id);
        if !is_known {
            self.newer.send_replace(Some(newer));
        }
    }
}

impl Activity {
    /// Whether the run has come to wait for the cluster, and so takes little of the processors.
    pub fn is_waiting(&self) -> bool {
        self.is_waiting.get()
    }

    pub(super) fn on_event(&self, event: &Event) {
        match event {
            Event::Written { object, action: Action::Hook } => self.running_hooks.send_modify(|hooks| {
                hooks.insert(object.clone());
            }),
            Event::Done { object, .. } | Event::Failed { object, .. } => self.running_hooks.send_modify(|hooks| {
                hooks.remove(object);
            }),
            Event::Waiting { .. } | Event::AwaitingLock { .. } | Event::Canary(_) => self.is_waiting.set(true),
            _ => {}
        }
    }

    /// Completes once no hook is running. The next revision would delete a running hook, and that may be a migration.
    pub(super) async fn between_hooks(&self) {
        let _ = self.running_hooks.subscribe().wait_for(HashSet::is_empty).await;
    }
}
