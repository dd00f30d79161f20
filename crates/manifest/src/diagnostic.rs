//! A problem told to the user: what, where, and what to do.
//!
//! Invariant: a diagnostic never quotes a value that could be secret.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::Position;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

/// The sort of a problem, for code that has to act on it. A kind is added when a caller needs to tell it apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ErrorKind {
    /// No caller treats the problem differently from any other.
    #[default]
    Other,
    /// A manifest has a field that its schema lacks.
    UnknownField,
    /// The cluster does not serve an object's kind, or not in that version.
    KindNotServed,
    /// An object's namespace does not exist, and nothing before it creates that.
    NamespaceMissing,
    /// The API server could not call an admission webhook.
    WebhookUnavailable,
    /// The cluster gave no answer, or refused the credentials, when the connection was opened.
    Unreachable,
    /// An object belongs to another app, or to another tool.
    OwnedByAnother,
    /// The caller asked the work to stop.
    Interrupted,
    /// An included document goes to a cluster that the project does not list.
    UnknownCluster,
    /// Something lies elsewhere, and the caller has asked that nothing be fetched.
    NotLookedAt,
    /// The target of a patch matches no object.
    UnusedPatch,
}

/// An error or a warning. Its JSON is a public format, and has neither the kind nor the cause.
#[derive(Clone)]
pub struct Diagnostic {
    pub severity: Severity,
    pub kind: ErrorKind,
    pub message: String,
    pub position: Option<Position>,
    /// Evidence and context, a line each.
    pub notes: Vec<String>,
    pub hint: Option<String>,
    /// The error of a library or of the system that led to this one. It is never printed, since it may quote a secret.
    pub cause: Option<Arc<dyn Error + Send + Sync>>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            kind: ErrorKind::Other,
            message: message.into(),
            position: None,
            notes: Vec::new(),
            hint: None,
            cause: None,
        }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(message) }
    }

    pub fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub fn caused_by(self, cause: impl Error + Send + Sync + 'static) -> Self {
        Self { cause: Some(Arc::new(cause)), ..self }
    }

    pub fn at(self, position: impl Into<Option<Position>>) -> Self {
        Self { position: position.into(), ..self }
    }

    /// Says whose problem it is, as where a project has several apps.
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Hints at the candidate that `word` probably misspells, if there is one.
    pub fn suggest<'a>(self, word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        match nearest(word, candidates) {
            Some(meant) => self.hint(format!("did you mean `{meant}`?")),
            None => self,
        }
    }
}

/// The candidate that `word` probably misspells.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let tolerance = (word.len() / 3).clamp(1, 4);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= tolerance)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min()
        .map(|(_, candidate)| candidate)
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Some(position) => write!(f, "{position}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// The cause is left out here too, since it may quote a secret.
impl fmt::Debug for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { severity, kind, message, position, notes, hint, cause: _ } = self;
        f.debug_struct("Diagnostic")
            .field("severity", severity)
            .field("kind", kind)
            .field("message", message)
            .field("position", position)
            .field("notes", notes)
            .field("hint", hint)
            .finish_non_exhaustive()
    }
}

impl Error for Diagnostic {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.cause.as_deref()?)
    }
}

/// Two diagnostics are equal if they say the same. Their causes cannot be compared.
impl PartialEq for Diagnostic {
    fn eq(&self, other: &Self) -> bool {
        let Self { severity, kind, message, position, notes, hint, cause: _ } = self;
        *severity == other.severity
            && *kind == other.kind
            && *message == other.message
            && *position == other.position
            && *notes == other.notes
            && *hint == other.hint
    }
}

impl From<Diagnostic> for Vec<Diagnostic> {
    fn from(diagnostic: Diagnostic) -> Self {
        vec![diagnostic]
    }
}

impl Serialize for Diagnostic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("severity", &self.severity)?;
        map.serialize_entry("message", &self.message)?;
        if let Some(position) = self.position {
            map.serialize_entry("file", &*position.file.text())?;
            if position.line > 0 {
                map.serialize_entry("line", &position.line)?;
            }
        }
        if !self.notes.is_empty() {
            map.serialize_entry("notes", &self.notes)?;
        }
        if let Some(hint) = &self.hint {
            map.serialize_entry("hint", hint)?;
        }
        map.end()
    }
}
