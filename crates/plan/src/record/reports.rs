//! What agents leave in the cluster for `status` and the page.
//! These are stored formats: see `docs/internals/record.md`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::output::name_mask::NameMask;
use crate::record::release::Explanation;

/// Says why a commit has not reached an app. Its JSON is also a public format, of `status`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub state: Reported,
    /// The commit, unless none could be fetched.
    pub commit: Option<String>,
    pub since: Timestamp,
    #[serde(flatten)]
    pub explanation: Explanation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reported {
    Refused,
    /// The release waits for another app.
    Waiting,
    /// The commit differs from what runs, and an included document leaves that to a person.
    Held,
}

/// What one replica of an agent says in its Lease, since it is about no app or about one whose record cannot have it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bulletin {
    pub project: String,
    /// The commit that is in force.
    pub commit: Option<String>,
    /// Set while the project of the newest commit cannot be read.
    pub bad_commit: Option<Report>,
    /// Set while the remote cannot be reached.
    pub fetch_failure: Option<Report>,
    /// The apps that are refused and have no record, and those that are held up by an earlier one.
    pub apps: Vec<AppReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AppReport {
    pub app: String,
    pub target: Option<String>,
    /// The app's namespace, if its cluster was reached or the project names one.
    pub namespace: Option<String>,
    /// The app is on the agent's own cluster.
    pub is_at_home: bool,
    pub stage: i64,
    pub report: Report,
}

impl Report {
    /// Whether the two differ at most in their time.
    pub fn says_the_same(&self, other: &Self) -> bool {
        (self.state, &self.commit, &self.explanation) == (other.state, &other.commit, &other.explanation)
    }

    pub fn masked(&self, mask: &NameMask) -> Self {
        Self { explanation: self.explanation.masked(mask), ..self.clone() }
    }
}
