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
    /// One short line, empty where there is nothing to say.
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
        Health { status: self, message: one_line(message.as_ref()), basis: Basis::BuiltIn }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Makes one short line of `text`. Controllers write paragraphs, and whatever they write ends up on a terminal.
pub(crate) fn one_line(text: &str) -> String {
    const LONGEST: usize = 300;
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let line = words.collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}
