//! Masks a commit's subject with the secret values of all the units that have been seen at that commit.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use windlass_plan::Redactor;

pub(crate) struct SubjectMask {
    /// The subject, if it is known from the start. Only the values of the units that have one in it are then kept.
    subject: Option<String>,
    by_unit: Mutex<HashMap<usize, Redactor>>,
    /// The units that have been rendered and planned, so that both their new and their old values are known.
    planned: Mutex<HashSet<usize>>,
}

impl SubjectMask {
    pub fn new(subject: Option<String>) -> Self {
        Self { subject, by_unit: Mutex::default(), planned: Mutex::default() }
    }

    pub fn learn(&self, index: usize, redactor: &Redactor) {
        if self.subject.as_ref().is_none_or(|subject| redactor.redact(subject) != *subject) {
            let mut by_unit = self.by_unit.lock();
            let known = by_unit.entry(index).or_default();
            *known = redactor.remembering(known);
        }
    }

    pub fn note_planned(&self, index: usize) {
        self.planned.lock().insert(index);
    }

    /// Masks all values in one pass, since one that is masked in part would not be found any more.
    pub fn masked(&self, subject: &str) -> String {
        let by_unit = self.by_unit.lock();
        let finders = by_unit.values().filter(|redactor| redactor.redact(subject) != subject);
        finders.fold(Redactor::default(), |all, redactor| all.remembering(redactor)).redact(subject)
    }

    /// The masked subject, unless the values of the unit at `index` are unknown.
    pub fn for_unit(&self, index: usize) -> Option<String> {
        let is_planned = self.planned.lock().contains(&index);
        self.subject.as_ref().filter(|subject| is_planned && !subject.is_empty()).map(|subject| self.masked(subject))
    }
}
