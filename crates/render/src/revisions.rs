//! Remembers what each branch, tag and range has stood for.
//!
//! Invariant: once a remote has a revision here, no render gets another. Stages rely on that, since what reaches
//! production must be what has passed staging.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use windlass_fetch::{Remote, Revision};
use windlass_manifest::{Diagnostic, ErrorKind};

use crate::bounds::AtWork;
use crate::io::memo::Memo;

/// What is known of a remote that has been used.
#[derive(Clone, Default)]
pub struct Known {
    /// It is `None` if the remote has never answered.
    pub revision: Option<Revision>,
    /// Why the remote has not answered when it was last asked.
    pub trouble: Option<Diagnostic>,
}

/// The answers that the caller has for remotes already, and how long to wait for any other.
pub struct Hints {
    pub answers: HashMap<Remote, Result<Revision, Diagnostic>>,
    pub patience: Duration,
}

/// Clones share their contents.
#[derive(Clone, Default)]
pub struct Revisions {
    known: Arc<Mutex<HashMap<Remote, Known>>>,
    /// Keeps many renders from asking the same question.
    asked: Arc<Memo<Remote, Revision>>,
    hints: Option<Arc<Hints>>,
}

impl Revisions {
    pub fn with_hints(hints: Hints) -> Self {
        Self { hints: Some(Arc::new(hints)), ..Self::default() }
    }

    /// Shares the revisions, but has no hints, and asks anew where there was trouble.
    pub(crate) fn renewed(&self) -> Self {
        Self { known: self.known.clone(), ..Self::default() }
    }

    /// The remotes that have been used, and can move.
    pub fn used(&self) -> HashMap<Remote, Known> {
        self.known.lock().clone()
    }

    /// Says whether a remote has just answered. If not, its revision may be out of date, and a render asks again.
    pub fn set_trouble(&self, remote: &Remote, trouble: Option<Diagnostic>) {
        if let Some(known) = self.known.lock().get_mut(remote) {
            known.trouble = trouble;
        }
    }

    pub(crate) fn get(
        &self,
        remote: &Remote,
        may_go_on: impl Fn() -> Result<(), Diagnostic> + Sync,
    ) -> Result<Revision, Diagnostic> {
        if remote.is_pinned() {
            return remote.resolve(may_go_on);
        }
        if let Some(Known { revision: Some(revision), trouble: None }) = self.known.lock().get(remote) {
            return Ok(revision.clone());
        }
        let answer = self.asked.get(remote.clone(), || self.ask(remote, &may_go_on));
        let mut all = self.known.lock();
        let known = all.entry(remote.clone()).or_default();
        match answer {
            Ok(revision) if *known.revision.get_or_insert_with(|| revision.clone()) == revision => {
                known.trouble = None;
                Ok(revision)
            }
            Ok(_) => Err(Diagnostic::error(format!("{remote} has moved, and has yet to be read anew"))),
            Err(problem) if problem.kind == ErrorKind::Interrupted => Err(problem),
            Err(problem) => Err(known.trouble.insert(problem).clone()),
        }
    }

    fn ask(
        &self,
        remote: &Remote,
        may_go_on: impl Fn() -> Result<(), Diagnostic> + Sync,
    ) -> Result<Revision, Diagnostic> {
        if let Some(answer) = self.hints.as_ref().and_then(|hints| hints.answers.get(remote)) {
            return answer.clone();
        }
        let patience = self.hints.as_ref().map_or(Duration::MAX, |hints| hints.patience);
        let began = Instant::now();
        let _at_work = AtWork::begin();
        remote.resolve(|| {
            if began.elapsed() > patience {
                return Err(Diagnostic::error(format!("it has not answered within {} s", patience.as_secs())));
            }
            may_go_on()
        })
    }
}
