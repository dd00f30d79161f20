//! How the controller and a reconcile that is under way reach each other.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::watch;
use windlass_deploy::{CancellationToken, Deployer, Event, Halt, Input, Outcome, SettlingFor, Unit};
use windlass_manifest::ObjectId;
use windlass_plan::Action;

use crate::drift::{Comparison, DriftWatcher, Watched};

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
    /// Whether it is at this very reading of a commit. Another reading may give other manifests.
    pub fn is_at(&self, commit: &Rc<Commit>) -> bool {
        Rc::ptr_eq(&self.commit, commit)
    }

    pub fn unit(&self) -> &Unit {
        &self.commit.deployer.project().units[self.index]
    }
}

#[derive(Default)]
pub(crate) struct Control {
    pub stop: CancellationToken,
    /// Holds or fails the run if a unit that it has started behind has trouble while it settles.
    pub halt: Halt,
    /// The same unit in a later commit, or with other inputs. The reconcile gives way to that if its manifests differ.
    pub(super) newer: watch::Sender<Option<Assignment>>,
    /// The same unit in a later commit. A render or a plan that is slow gives way if that one's ends first.
    pub(super) rival: watch::Sender<Option<Assignment>>,
    /// The reconcile has begun a run, which has a lock to give back when it is stopped.
    pub(super) has_begun_run: Cell<bool>,
    pub activity: Activity,
    /// The originals of the mirrors that have not broken the unit. The reconcile decides that before it writes one.
    pub blameless: RefCell<HashSet<ObjectId>>,
    /// The inputs of the manifests that are being applied.
    inputs: RefCell<Vec<Watched>>,
    /// An input has changed, and the reconcile has not been told yet.
    has_new_inputs: Cell<bool>,
}

/// What a run's events say that it is doing.
#[derive(Default)]
pub(crate) struct Activity {
    is_waiting: Cell<bool>,
    is_canary: Cell<bool>,
    is_settling: Cell<bool>,
    has_freed_dependents: Cell<bool>,
    is_set_back: Cell<bool>,
    has_failed: Cell<bool>,
    running_hooks: watch::Sender<HashSet<ObjectId>>,
}

impl Control {
    /// Offers the reconcile the followed commit, if that or an input is new to it.
    pub fn offer(&self, current: &Assignment, followed: Assignment) {
        let is_new = !self.newer.borrow().as_ref().unwrap_or(current).is_at(&followed.commit);
        if self.has_new_inputs.take() || is_new {
            self.newer.send_replace(Some(followed));
        }
    }

    /// Tells a reconcile that may still be rendering of the followed commit, if that is new to it.
    pub fn offer_to_render(&self, current: &Assignment, followed: Assignment) {
        let is_new = !self.rival.borrow().as_ref().unwrap_or(current).is_at(&followed.commit);
        if is_new && !self.has_begun_run.get() {
            self.rival.send_replace(Some(followed));
        }
    }

    /// Completes if the reconcile is stopped before its run. It has then written nothing, and can simply be dropped.
    pub(super) async fn stopped_early(&self) {
        self.stop.cancelled().await;
        if self.has_begun_run.get() {
            std::future::pending().await
        }
    }

    pub(super) fn watch_inputs(&self, inputs: &[Input]) {
        self.inputs.replace(inputs.iter().map(Watched::input).collect());
    }

    /// Whether an input has changed since the last call.
    pub fn compare_inputs(&self, watcher: &mut DriftWatcher) -> bool {
        let has_changed = self.inputs.borrow().iter().any(|input| watcher.compare(input) == Comparison::Differs);
        if has_changed {
            self.inputs.borrow_mut().clear();
            self.has_new_inputs.set(true);
        }
        has_changed
    }
}

impl Activity {
    /// Whether the run has come to wait for the cluster, and so takes little of the processors.
    pub fn is_waiting(&self) -> bool {
        self.is_waiting.get()
    }

    /// Whether the run is a canary, which may last for days.
    pub fn is_canary(&self) -> bool {
        self.is_canary.get()
    }

    /// Whether the run only waits for time to pass. It then costs little but its lock.
    pub fn is_settling(&self) -> bool {
        self.is_settling.get()
    }

    /// Whether the units that depend on this one may start before its run has ended.
    pub fn has_freed_dependents(&self) -> bool {
        self.has_freed_dependents.get()
    }

    /// Whether the run has let its dependents start, and is back to waiting.
    pub fn is_set_back(&self) -> bool {
        self.is_set_back.get()
    }

    /// Whether the run has failed. SyncFail hooks may keep it going long after that.
    pub fn has_failed(&self) -> bool {
        self.has_failed.get()
    }

    pub(super) fn on_event(&self, event: &Event) {
        match event {
            // A wait after settling, as for a prune, says nothing against what the dependents build on.
            Event::Waiting { .. } => self.is_set_back.set(self.has_freed_dependents() && self.is_settling()),
            Event::Settled => self.is_set_back.set(false),
            Event::Failed { .. } => self.has_failed.set(true),
            Event::Finished(summary) if summary.outcome == Outcome::Failed => self.has_failed.set(true),
            _ => {}
        }
        match event {
            Event::Written { object, action: Action::Hook } => self.running_hooks.send_modify(|hooks| {
                hooks.insert(object.clone());
            }),
            Event::Done { object, .. } | Event::Failed { object, .. } => self.running_hooks.send_modify(|hooks| {
                hooks.remove(object);
            }),
            Event::Waiting { .. } | Event::AwaitingLock { .. } => self.is_waiting.set(true),
            Event::Settling { awaits, .. } => {
                self.is_waiting.set(true);
                self.is_settling.set(true);
                if *awaits == SettlingFor::PodsAlone {
                    self.has_freed_dependents.set(true);
                }
            }
            Event::Settled => self.is_settling.set(false),
            Event::Canary(_) => {
                self.is_waiting.set(true);
                self.is_canary.set(true);
            }
            _ => {}
        }
    }

    /// Completes once no hook is running. The next revision would delete a running hook, and that may be a migration.
    pub(super) async fn between_hooks(&self) {
        let _ = self.running_hooks.subscribe().wait_for(HashSet::is_empty).await;
    }
}
