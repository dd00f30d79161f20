//! The verdict on an object.

use std::fmt;

use serde::Serialize;

/// How an object is doing. The variants go from best to worst, so the status of several objects is their maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Status {
    Healthy,
    Suspended,
    Progressing,
    /// The object does not exist. No rule gives this verdict: it is for the caller that finds no object.
    Missing,
    Degraded,
    Unknown,
}

/// A status with its reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Health {
    pub status: Status,
    /// The reason in full, or empty where there is nothing to say. It quotes controllers, so it may be long, have
    /// many lines and hold secret values. `Redactor::redact_to_line` makes it fit to be shown.
    pub message: String,
    #[serde(skip)]
    pub basis: Basis,
}

/// What a verdict rests on, which says how far a Degraded can be trusted to last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// The built-in rule for the kind, or the condition `Stalled`, whose meaning kstatus defines.
    BuiltIn,
    /// The wording of the status. Many operators use the words of a failure all through a normal start.
    Convention,
    UserRule,
    /// The user's rule gave no verdict, and the message has its error.
    FailedRule,
}

impl Status {
    /// The name that users see, which is Argo CD's.
    pub fn name(self) -> &'static str {
        match self {
            Self::Healthy => "Healthy",
            Self::Suspended => "Suspended",
            Self::Progressing => "Progressing",
            Self::Missing => "Missing",
            Self::Degraded => "Degraded",
            Self::Unknown => "Unknown",
        }
    }

    pub(crate) fn because(self, message: impl AsRef<str>) -> Health {
        Health { status: self, message: message.as_ref().trim().to_owned(), basis: Basis::BuiltIn }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
