//! Reads lists of status conditions.

use windlass_manifest::{Node, Object};

use crate::fields::generation;
use crate::health::{Health, Status};

/// One status condition. A field that it lacks reads as empty.
#[derive(Clone, Copy)]
pub struct Condition<'a> {
    /// The condition's `type`.
    pub kind: &'a str,
    pub status: &'a str,
    pub reason: &'a str,
    pub message: &'a str,
    observed_generation: Option<i64>,
}

impl Condition<'_> {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    pub fn is_false(&self) -> bool {
        self.status == "False"
    }

    /// Whether the condition says that it was written for an earlier spec of `live`.
    pub fn is_stale(&self, live: &Object) -> bool {
        match (self.observed_generation, generation(live)) {
            (Some(observed), Some(current)) => observed < current,
            _ => false,
        }
    }

    /// The controller's own words, as far as it gave any.
    pub fn explanation(&self) -> String {
        match (self.message, self.reason) {
            ("", "") => format!("{} is {}", self.kind, self.status),
            ("", text) | (text, _) => text.to_owned(),
        }
    }

    /// `status`, with this condition as its reason.
    pub fn means(&self, status: Status) -> Health {
        status.because(self.explanation())
    }
}

/// A list of conditions, which are looked up by their `type`.
#[derive(Clone, Copy)]
pub struct Conditions<'a>(pub &'a [Node]);

impl<'a> Conditions<'a> {
    pub fn of(live: &'a Object) -> Self {
        Self(live.items_at(&["status", "conditions"]))
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(self) -> impl Iterator<Item = Condition<'a>> {
        self.0.iter().map(|node| {
            let text = |field| node.str_at(&[field]).unwrap_or_default();
            Condition {
                kind: text("type"),
                status: text("status"),
                reason: text("reason"),
                message: text("message"),
                observed_generation: node.i64_at(&["observedGeneration"]),
            }
        })
    }

    pub fn get(self, kind: &str) -> Option<Condition<'a>> {
        self.iter().find(|condition| condition.kind == kind)
    }

    pub fn if_true(self, kind: &str) -> Option<Condition<'a>> {
        self.get(kind).filter(Condition::is_true)
    }

    pub fn if_false(self, kind: &str) -> Option<Condition<'a>> {
        self.get(kind).filter(Condition::is_false)
    }

    pub fn with_reason(self, kind: &str, reasons: &[&str]) -> Option<Condition<'a>> {
        self.get(kind).filter(|condition| reasons.contains(&condition.reason))
    }

    pub fn is_true(self, kind: &str) -> bool {
        self.if_true(kind).is_some()
    }
}
