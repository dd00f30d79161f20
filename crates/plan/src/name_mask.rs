//! Masks the secret values that stand in the names of objects.
//!
//! The [`crate::Redactor`] hides what objects contain. A name cannot be hidden that early, since requests and the record
//! need it. So whatever leaves for a person passes through a [`NameMask`].

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::RwLock;
use windlass_manifest::{Diagnostic, ObjectId};

/// The secret values that are known to stand in names. Clones share one set, so each sees what any of them has learnt.
#[derive(Clone, Default)]
pub struct NameMask {
    secrets: Arc<RwLock<BTreeSet<String>>>,
}

impl NameMask {
    pub fn learn(&self, secrets: impl IntoIterator<Item = String>) {
        self.secrets.write().extend(secrets);
    }

    pub fn is_empty(&self) -> bool {
        self.secrets.read().is_empty()
    }

    pub fn text(&self, text: &str) -> String {
        let mut masked = text.to_owned();
        // In reverse order, a value is replaced before the shorter ones that it starts with.
        for secret in self.secrets.read().iter().rev() {
            masked = masked.replace(secret, "***");
        }
        masked
    }

    pub fn id(&self, id: &ObjectId) -> ObjectId {
        ObjectId { namespace: self.text(&id.namespace).into(), name: self.text(&id.name).into(), ..id.clone() }
    }

    /// The cause is dropped if there is anything to mask, since the text of another error cannot be changed.
    pub fn diagnostic(&self, diagnostic: &Diagnostic) -> Diagnostic {
        let Diagnostic { severity, kind, message, position, notes, hint, cause } = diagnostic;
        Diagnostic {
            severity: *severity,
            kind: *kind,
            message: self.text(message),
            position: *position,
            notes: notes.iter().map(|note| self.text(note)).collect(),
            hint: hint.as_deref().map(|hint| self.text(hint)),
            cause: if self.is_empty() { cause.clone() } else { None },
        }
    }
}
