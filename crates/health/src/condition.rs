//! Reads lists of status conditions.

use windlass_manifest::{Node, Object};

use super::{Health, Status, generation};

#[derive(Clone, Copy)]
pub struct Condition<'a> {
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

    /// Whether it says that it was written for an earlier spec of `live`.
    pub fn is_stale(&self, live: &Object) -> bool {
        self.observed_generation.zip(generation(live)).is_some_and(|(seen, wanted)| seen < wanted)
    }

    /// The controller's own words, as far as it gave any.
    pub fn explanation(&self) -> String {
        match (self.message, self.reason) {
            ("", "") => format!("{} is {}", self.kind, self.status),
            ("", text) | (text, _) => text.to_owned(),
        }
    }

    pub fn means(&self, status: Status) -> Health {
        status.because(self.explanation())
    }
}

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
