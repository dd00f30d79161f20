//! What the agent reports, to its log and as Kubernetes Events. Its JSON is a public format.

use std::net::SocketAddr;

use jiff::Timestamp;
use serde::Serialize;
use windlass_deploy::{Drift, Unit};
use windlass_fetch::git;
pub use windlass_formats::reason::Reason;
use windlass_manifest::{Diagnostic, ObjectId, Severity};
use windlass_notify::Message;

const MOST_NAMED: usize = 8;

/// One line of the agent's JSON log.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "camelCase")]
pub enum LogLine<'a> {
    Listening {
        address: SocketAddr,
        /// Where pushes are taken.
        #[serde(skip_serializing_if = "Option::is_none")]
        webhook: Option<SocketAddr>,
    },
    Notice(&'a Notice),
}

/// One thing that the agent has to say. It is made only of what `windlass_deploy` has masked.
#[derive(Clone, Debug, Serialize)]
pub struct Notice {
    pub time: Timestamp,
    pub reason: Reason,
    pub app: Option<String>,
    pub target: Option<String>,
    pub commit: Option<String>,
    pub message: String,
    pub diagnostics: Vec<Diagnostic>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// What a repair has put back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drift: Vec<Drift>,
    /// What tells this state of the app from another with the same reason, where the message does not.
    #[serde(skip)]
    pub(crate) occasion: String,
    /// It says that drift cannot be repaired, or can again.
    #[serde(skip)]
    pub(crate) is_of_repair: bool,
    /// It tells of a prune that no new revision has come with.
    #[serde(skip)]
    pub(crate) is_of_prune: bool,
}

impl Notice {
    pub(crate) fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            time: Timestamp::now(),
            reason,
            app: None,
            target: None,
            commit: None,
            message: message.into(),
            diagnostics: Vec::new(),
            revision: None,
            drift: Vec::new(),
            occasion: String::new(),
            is_of_repair: false,
            is_of_prune: false,
        }
    }

    pub(crate) fn of_plan_warning(warning: Diagnostic) -> Self {
        Self::new(Reason::Warning, "the plan has a warning").because(warning)
    }

    pub(crate) fn refused(problems: Vec<Diagnostic>) -> Self {
        Self::new(Reason::Refused, "nothing was changed").because(problems)
    }

    pub(crate) fn about(self, unit: &Unit) -> Self {
        Self { app: Some(unit.app.clone()), target: unit.target.clone(), ..self }
    }

    /// Names the commit. An empty one, as of the apps that are repaired before any commit is read, is left out.
    pub(crate) fn at(self, commit: &str) -> Self {
        if commit.is_empty() { self } else { Self { commit: Some(commit.into()), ..self } }
    }

    pub(crate) fn because(self, diagnostics: impl Into<Vec<Diagnostic>>) -> Self {
        Self { diagnostics: diagnostics.into(), ..self }
    }

    /// Names the objects that a repair has written, or what had been changed in them if that is known.
    pub(crate) fn repaired(changed: &[ObjectId], drift: &[Drift]) -> Self {
        let others = changed.iter().filter(|id| drift.iter().all(|drift| drift.object != **id));
        let all: Vec<_> = drift.iter().map(ToString::to_string).chain(others.map(ToString::to_string)).collect();
        Self { drift: drift.to_vec(), ..Self::new(Reason::DriftRepaired, first_few(&all)) }
    }

    /// The notice as it is sent to chats and webhooks. It has the errors' messages, and none of their evidence.
    pub(crate) fn to_message(&self, subject: Option<&str>) -> Option<Message> {
        let is_told = |it: &&Diagnostic| {
            it.severity == Severity::Error || !matches!(self.reason, Reason::Refused | Reason::Failed)
        };
        let causes: Vec<_> = self.diagnostics.iter().filter(is_told).collect();
        let told =
            causes.iter().take(MOST_NAMED).map(|cause| cause.to_string().lines().next().unwrap_or_default().to_owned());
        let occasion = match self.reason {
            Reason::BadCommit | Reason::NewCommit => self.commit.clone().unwrap_or_default(),
            // The cause of these changes from one look to the next, while the state stays.
            Reason::Unhealthy | Reason::FetchFailed => String::new(),
            Reason::Waiting | Reason::CanaryPaused | Reason::AwaitingApproval => self.message.clone(),
            Reason::Failed | Reason::CanaryWithdrawn | Reason::RolledBack => format!("{:?}", self.revision),
            // Something that keeps changing a field is told of once an hour.
            Reason::DriftRepaired => format!("{} {}", self.message, self.time.as_second() / 3600),
            _ => format!("{} {:?}", self.message, Vec::from_iter(causes.iter().map(|cause| &cause.message))),
        };
        Some(Message {
            event: self.reason,
            time: self.time,
            app: self.app.clone(),
            target: self.target.clone(),
            revision: self.revision,
            commit: self.commit.clone(),
            subject: subject.map(String::from),
            text: Vec::from_iter([self.message.clone()].into_iter().chain(told)).join("; "),
            occasion: occasion + &self.occasion,
            is_trouble: self.reason.is_warning(),
            is_of_repair: self.is_of_repair,
            is_of_prune: self.is_of_prune,
            document: None,
        })
    }

    /// The whole notice as the message of a Kubernetes Event.
    pub(crate) fn in_one_line(&self) -> String {
        let mut line = self.message.clone();
        if let Some(commit) = &self.commit {
            line += &format!(" (commit {})", git::abbreviate(commit));
        }
        for diagnostic in &self.diagnostics {
            line += &format!("; {diagnostic}");
            if let Some(note) = diagnostic.notes.first() {
                line += &format!(": {note}");
            }
        }
        line
    }
}

/// Lists the first few of `all`, and counts the rest.
pub(crate) fn first_few(all: &[impl ToString]) -> String {
    let mut text = Vec::from_iter(all.iter().take(MOST_NAMED).map(ToString::to_string)).join(", ");
    if all.len() > MOST_NAMED {
        text += &format!(" and {} more", all.len() - MOST_NAMED);
    }
    text
}
