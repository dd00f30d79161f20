//! What this crate has to say about an object.

use std::fmt;

use serde::{Deserialize, Serialize};
use windlass_manifest::{Diagnostic, ErrorKind, FieldPath, Node, ObjectId, Severity};

/// A fault of a manifest. It never quotes a value.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub kind: ErrorKind,
    pub path: FieldPath,
    pub message: String,
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(path: FieldPath, message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Other, path, message: message.into(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// An error about the object `id`, at the line where `manifest` has the field.
    pub fn into_error(self, id: &ObjectId, manifest: &Node) -> Diagnostic {
        let Self { kind, path, message, hint } = self;
        let error = Diagnostic::error(format!("{id}: {path}: {message}")).of_kind(kind).at(path.position_in(manifest));
        Diagnostic { hint, ..error }
    }

    /// The same as [`Self::into_error`], as a warning.
    pub fn into_warning(self, id: &ObjectId, manifest: &Node) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..self.into_error(id, manifest) }
    }
}

/// Something done beyond a plain server-side apply of the manifest.
#[derive(Clone, Debug, PartialEq)]
pub struct Repair {
    pub kind: RepairKind,
    /// Empty for a repair of the whole object.
    pub path: FieldPath,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RepairKind {
    StringData,
    ServerFilled,
    DuplicateKey,
    Adoption,
    ApiVersion,
    Removal,
    LeftAlone,
    Union,
    Clash,
    Mirror,
    Emptied,
    Derived,
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match self.kind {
            RepairKind::StringData => write!(f, "send stringData as data"),
            RepairKind::ServerFilled => write!(f, "leave {path} for the cluster to fill"),
            RepairKind::DuplicateKey => write!(f, "remove a repeat of {path}"),
            RepairKind::Adoption => write!(f, "take over the fields of the tool that applied it before"),
            RepairKind::ApiVersion => write!(f, "move the record of field owners to this apiVersion"),
            RepairKind::Removal => write!(f, "remove {path}, which an apply alone would leave behind"),
            RepairKind::LeftAlone => write!(f, "let go of {path} and keep its value"),
            RepairKind::Union => write!(f, "remove {path}, which the manifest's choice rules out"),
            RepairKind::Clash => write!(f, "remove {path}, which clashes with the manifest"),
            RepairKind::Mirror => write!(f, "keep {path} in step with its alias"),
            RepairKind::Emptied => write!(f, "empty {path}, which an apply alone would make null"),
            RepairKind::Derived => write!(f, "reset {path} to what a new object would have"),
        }
    }
}
