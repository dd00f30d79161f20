//! How a unit that is having its turn and the scheduler reach each other.

use std::collections::{HashMap, HashSet};

use tokio::sync::mpsc;
use windlass_engine::{Halt, Outcome, SettlingFor};

use super::{Progress, Scheduler};
use crate::Event;

/// What a running unit tells the scheduler before it ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Signal {
    /// The unit only waits for time to pass, and needs no slot.
    Settles {
        frees_dependents: bool,
    },
    Resumes,
    /// The unit waits for an object to be healthy.
    Waits,
    /// The unit has failed, and may go on to roll back.
    Fails,
}

/// One unit's turn.
pub(crate) struct Turn {
    pub index: usize,
    /// Holds or fails the run if a unit that it has started behind has trouble while it settles.
    pub halt: Halt,
    pub(super) signals: mpsc::UnboundedSender<(usize, Signal)>,
}

impl Turn {
    /// Tells the scheduler what an event of the unit's run means for it.
    pub fn note(&self, event: &Event) {
        let signal = match event {
            Event::Settling { awaits, .. } => Signal::Settles { frees_dependents: *awaits == SettlingFor::PodsAlone },
            Event::Waiting { .. } => Signal::Waits,
            Event::Settled => Signal::Resumes,
            // SyncFail hooks may keep the run going long after this.
            Event::Failed { .. } => Signal::Fails,
            Event::Finished(summary) if summary.outcome == Outcome::Failed => Signal::Fails,
            _ => return,
        };
        // The scheduler outlives every turn.
        let _ = self.signals.send((self.index, signal));
    }
}

/// What the scheduler knows of the units that settle, and of those that have started behind them.
#[derive(Default)]
pub(super) struct Settlings {
    /// The units that hold no slot.
    without_slot: HashSet<usize>,
    /// The running units that have let their dependents start.
    freeing: HashSet<usize>,
    /// Those of them that are back to waiting.
    set_back: HashSet<usize>,
    halts: HashMap<usize, Halt>,
    /// For each unit behind one that has failed after it let its dependents start, that one.
    undermined: HashMap<usize, usize>,
}

impl Settlings {
    pub fn count_without_slot(&self) -> usize {
        self.without_slot.len()
    }

    pub fn halt_of(&mut self, index: usize) -> Halt {
        self.halts.entry(index).or_default().clone()
    }

    pub fn undermined_by(&self, index: usize) -> Option<usize> {
        self.undermined.get(&index).copied()
    }

    /// Takes in a running unit's signal, and returns its progress if that has changed.
    pub fn on_signal(&mut self, scheduler: &Scheduler, index: usize, signal: Signal) -> Option<Progress> {
        match signal {
            Signal::Settles { frees_dependents } => {
                self.without_slot.insert(index);
                (frees_dependents && self.freeing.insert(index)).then_some(Progress::Settling)
            }
            Signal::Waits => {
                // A wait after settling, as for a prune, says nothing against what the dependents build on.
                let is_setback = self.freeing.contains(&index) && self.without_slot.contains(&index);
                if !is_setback || !self.set_back.insert(index) {
                    return None;
                }
                self.update_holds(scheduler);
                Some(Progress::Pending)
            }
            Signal::Resumes => {
                self.without_slot.remove(&index);
                if !self.set_back.remove(&index) {
                    return None;
                }
                self.update_holds(scheduler);
                Some(Progress::Settling)
            }
            Signal::Fails => {
                self.on_end(scheduler, index, Progress::Stopped);
                Some(Progress::Stopped)
            }
        }
    }

    /// Takes in that a unit has come as far as it will.
    pub fn on_end(&mut self, scheduler: &Scheduler, index: usize, progress: Progress) {
        self.without_slot.remove(&index);
        if self.freeing.remove(&index) && progress == Progress::Stopped {
            for behind in (0..scheduler.units.len()).filter(|other| scheduler.ancestors(*other).contains(&index)) {
                self.undermined.entry(behind).or_insert(index);
                self.halt_of(behind).because_of(&scheduler.units[index].name);
            }
        }
        if self.set_back.remove(&index) {
            self.update_holds(scheduler);
        }
    }

    fn update_holds(&mut self, scheduler: &Scheduler) {
        for index in 0..scheduler.units.len() {
            let is_held = scheduler.ancestors(index).iter().any(|ancestor| self.set_back.contains(ancestor));
            self.halt_of(index).hold(is_held);
        }
    }
}
