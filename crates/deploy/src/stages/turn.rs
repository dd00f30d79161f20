//! How a unit that is having its turn and the scheduler reach each other.

use tokio::sync::mpsc;
use windlass_engine::{Halt, Outcome};

use crate::Event;

/// What a running unit tells the scheduler before it ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Signal {
    /// The unit only waits for time to pass, and needs no slot.
    Settles {
        frees_dependents: bool,
    },
    Resumes,
    /// The unit has failed, and may go on to roll back.
    Fails,
}

/// One unit's turn.
pub(crate) struct Turn {
    pub index: usize,
    /// Is set if a unit that this one has started behind fails while it settles.
    pub halt: Halt,
    pub(super) signals: mpsc::UnboundedSender<(usize, Signal)>,
}

impl Turn {
    /// Tells the scheduler what an event of the unit's run means for it.
    pub fn note(&self, event: &Event) {
        let signal = match event {
            Event::Settling { frees_dependents, .. } => Signal::Settles { frees_dependents: *frees_dependents },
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
