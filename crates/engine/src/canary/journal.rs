//! Makes one run's account of many plans: the user has seen one plan, and hears of each of its steps once.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{Action, Origin, Step};
use windlass_rollout::CanaryPosition;

use super::{Problems, Setting};
use crate::{Event, Outcome, Planned, Summary};

pub(super) struct Journal {
    revision: Option<u64>,
    /// Whether a plan was shown. `promote` shows none.
    is_planned: bool,
    books: Mutex<Books>,
}

struct Books {
    /// The planned steps of which no end has been told.
    untold: Vec<(ObjectId, Action)>,
    not_started: Vec<ObjectId>,
    changed: Vec<ObjectId>,
    positions: BTreeMap<ObjectId, CanaryPosition>,
}

impl Journal {
    pub fn new(revision: Option<u64>, planned: Option<&[&Step]>) -> Self {
        let steps = planned.unwrap_or_default().iter();
        let untold = steps.clone().map(|step| (step.id.clone(), step.action)).collect();
        let not_started = steps.filter(|step| !step.writes.is_empty()).map(|step| step.id.clone()).collect();
        let books = Books { untold, not_started, changed: Vec::new(), positions: BTreeMap::new() };
        Self { revision, is_planned: planned.is_some(), books: Mutex::new(books) }
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note(&self, position: &CanaryPosition) {
        self.books().positions.insert(position.deployment.clone(), position.clone());
    }

    pub fn summary(&self, outcome: Outcome, mut diagnostics: Vec<Diagnostic>) -> Summary {
        let books = self.books();
        let is_cut_short = matches!(outcome, Outcome::Failed | Outcome::Interrupted);
        for position in books.positions.values().filter(|position| is_cut_short && position.pods > 0) {
            let text = format!(
                "the canary of {} stays, at weight {}%, and nothing watches it",
                position.deployment, position.weight
            );
            diagnostics.push(Diagnostic::warning(text).note(format!("it stopped at {position}")));
        }
        let not_started = if outcome == Outcome::Succeeded { Vec::new() } else { books.not_started.clone() };
        let (revision, changed) = (self.revision, books.changed.clone());
        Summary { outcome, revision, diagnostics, changed, not_started, signatures: Default::default() }
    }

    /// The planned steps that were done as part of the canary's own moves.
    pub fn rest(&self) -> Vec<Event> {
        self.books().untold.drain(..).map(|(object, action)| Event::Done { object, action }).collect()
    }

    fn retell(&self, event: Event) -> Option<Event> {
        let Event::Done { object, action } = event else { return Some(event) };
        let mut books = self.books();
        let action = match books.untold.iter().position(|(id, _)| *id == object) {
            Some(index) => books.untold.remove(index).1,
            None if self.is_planned => Action::Unchanged,
            None => action,
        };
        Some(Event::Done { object, action })
    }
}

impl Setting<'_> {
    pub async fn execute(&self, planned: &mut Planned, origin: &Origin) -> Result<(), Problems> {
        if planned.plan.revision_objects.is_some() {
            planned.plan.record_update.set_origin(origin.clone());
        }
        let plan = &planned.plan;
        let is_news = |id: &ObjectId| {
            !plan.canary_objects.contains(id)
                || self.journal.books().untold.iter().any(|(planned, _)| planned == id && !plan.leaves_pending)
        };
        let emit = |event: Event| {
            let is_told = match &event {
                Event::Started { .. } => false,
                Event::Stage { .. } => plan.steps().any(|step| step.is_change() && is_news(&step.id)),
                Event::Written { object, .. } | Event::Waiting { object, .. } | Event::Done { object, .. } => {
                    is_news(object)
                }
                _ => true,
            };
            if let Some(event) = is_told.then(|| self.journal.retell(event)).flatten() {
                (self.emit)(event);
            }
        };
        let summary =
            planned.execute_at_once(self.cluster, Some(self.lock), self.timeout, std::future::pending(), &emit).await;
        let mut books = self.journal.books();
        for id in summary.changed.into_iter().filter(|id| !plan.canary_objects.contains(id)) {
            books.not_started.retain(|other| *other != id);
            books.changed.retain(|other| *other != id);
            books.changed.push(id);
        }
        if summary.outcome == Outcome::Succeeded { Ok(()) } else { Err(summary.diagnostics) }
    }
}
