//! All of an object's managedFields as one tree, with the managers sorted into roles.

use std::collections::BTreeMap;
use std::ops::BitOr;

use windlass_manifest::{Node, Value};

use super::{Entry, entries};
use crate::keys::id_of_key;

/// A set of roles.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Who(u8);

impl Who {
    /// Our own apply.
    pub const APPLIED: Self = Self(1);
    /// Any other entry. Each of them keeps our apply from removing a field.
    pub const OTHER: Self = Self(2);
    /// Declared by a tool whose place we take.
    pub const INHERITED: Self = Self(4);
    /// Written by such a tool, or by our own patch, with no record to tell declared fields from defaults.
    pub const WRITTEN: Self = Self(8);
    /// A person or a controller.
    pub const FOREIGN: Self = Self(16);
    /// Whoever went through the `scale` subresource.
    pub const SCALER: Self = Self(32);

    pub fn has(self, any_of: Self) -> bool {
        self.0 & any_of.0 != 0
    }
}

impl BitOr for Who {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Default)]
pub struct Owners {
    /// Who owns this very field or item.
    pub here: Who,
    /// Who owns it or anything in it.
    pub within: Who,
    /// By field name or item identity.
    children: BTreeMap<String, Owners>,
}

static NOBODY: Owners = Owners { here: Who(0), within: Who(0), children: BTreeMap::new() };

impl Owners {
    pub fn nobody() -> &'static Self {
        &NOBODY
    }

    /// `has_record` says whether a recorded manifest tells what an entry's manager declared.
    pub fn read(live: &Node, adopting: bool, has_record: impl Fn(Entry) -> bool) -> Self {
        let mut owners = Self::default();
        for entry in entries(live) {
            let Some(fields) = entry.fields() else { continue };
            let is_replaced = entry.is_ours() || (adopting && entry.is_folded());
            let role = match (is_replaced, entry.is_apply()) {
                (true, true) if entry.is_ours() => Who::APPLIED,
                (true, true) => Who::OTHER | Who::INHERITED,
                (true, false) if has_record(entry) => Who::OTHER,
                (true, false) => Who::OTHER | Who::WRITTEN,
                _ if entry.text("subresource") == "scale" => Who::OTHER | Who::FOREIGN | Who::SCALER,
                _ => Who::OTHER | Who::FOREIGN,
            };
            owners.add(fields, role);
            // Whoever applies `stringData` owns that name, which is never stored, and nobody owns the data.
            if let Some(keys) = fields.get("f:stringData")
                && role.has(Who::INHERITED)
            {
                owners.children.entry("data".into()).or_default().add(keys, Who::INHERITED);
            }
        }
        owners
    }

    fn add(&mut self, fields: &Node, who: Who) {
        self.within = self.within | who;
        if fields.as_map().is_none_or(|map| map.is_empty() || map.contains_key(".")) {
            self.here = self.here | who;
        }
        for (step, below) in fields.entries_at(&[]) {
            if let Some(name) = child_name(step) {
                self.children.entry(name).or_default().add(below, who);
            }
        }
    }

    pub fn child(&self, name: &str) -> &Self {
        self.children.get(name).unwrap_or(&NOBODY)
    }
}

fn child_name(step: &str) -> Option<String> {
    let (prefix, rest) = step.split_once(':')?;
    if prefix == "f" {
        return Some(rest.to_owned());
    }
    let value: Node = serde_json::from_str(rest).ok()?;
    match (prefix, &value.value) {
        ("k", Value::Map(key)) => Some(id_of_key(key.clone())),
        ("v", _) => Some(value.to_json()),
        _ => None,
    }
}
