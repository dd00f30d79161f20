//! What an app's manifests know of the charts that they were rendered from.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use windlass_formats::rendering::{Rendering, Stage};

use crate::generated::Keeping;
use crate::input::request::Request;
use crate::record::stored::Record;

/// The shortest generated value that is looked for in the notes.
const SHORTEST_IN_NOTES: usize = 4;

/// The renderings of an app's charts. A revision stores them.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Charts {
    #[serde(flatten)]
    pub summary: ChartsSummary,
    pub renderings: Vec<Arc<Rendering>>,
    /// What tells this release from another whose manifests differ in generated values alone.
    pub renewal: Option<u64>,
    /// The rendered values that are salted hashes or ciphertexts. To tell that took the values of the chart.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) hashes: BTreeSet<String>,
    /// Whether a certificate or a key is among the generated values.
    pub(crate) has_pem: bool,
    #[serde(skip)]
    pub standing: Standing,
    /// The renderings were read from a revision, and none is new.
    #[serde(skip, default = "yes")]
    pub is_stored: bool,
    #[serde(skip)]
    pub(crate) passwords: Vec<Password>,
}

/// A generated password or token.
#[derive(Clone)]
pub(crate) struct Password {
    pub rendered: String,
    pub settled: String,
    /// Whether a Secret has it.
    pub is_secret: bool,
}

fn yes() -> bool {
    true
}

/// What the record says of a revision's renderings, for credentials that may not read them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChartsSummary {
    /// A random name for this set of renderings.
    pub id: String,
    /// What each release was rendered as.
    pub stages: BTreeMap<String, Stage>,
    /// How many revisions Helm had made before the one that became the app's first.
    pub revisions_of_helm: u64,
}

/// How renderings relate to what is in the cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// They make another release.
    #[default]
    New,
    /// They are those of the revision with this number.
    Reused(u64),
    /// They were made anew, and give the very manifests of the revision with this number.
    Restated(u64),
    /// The app has no revision, and they may be what another tool has deployed.
    TakingOver,
}

impl Charts {
    pub fn new(summary: ChartsSummary, renderings: Vec<Arc<Rendering>>, is_stored: bool) -> Self {
        Self { summary, renderings, is_stored, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.renderings.is_empty()
    }

    /// Which live values a plan keeps.
    pub fn keeping(&self, request: &Request, record: &Record) -> Keeping {
        if request.is_repair() {
            return Keeping::All;
        }
        self.keeping_after(record.newest().map(|newest| newest.number), record.pending.is_some())
    }

    /// Which live values an apply keeps, given the app's newest revision.
    pub fn keeping_after(&self, newest: Option<u64>, is_unfinished: bool) -> Keeping {
        match self.standing {
            Standing::Reused(number) | Standing::Restated(number)
                if !is_unfinished && newest.is_none_or(|it| it == number) =>
            {
                Keeping::All
            }
            Standing::TakingOver if newest.is_none() || is_unfinished => Keeping::Fitting,
            _ => Keeping::Lasting,
        }
    }

    /// The generated passwords that Secrets have, which are masked wherever else they stand.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &String> {
        self.passwords.iter().filter(|it| it.is_secret).flat_map(|it| [&it.rendered, &it.settled])
    }

    /// The notes of all charts, with the values that were kept in the place of those that were rendered.
    pub(crate) fn notes(&self) -> String {
        let notes = self.renderings.iter().map(|rendering| rendering.notes.trim_matches('\n').trim_end());
        let mut notes = Vec::from_iter(notes.filter(|notes| !notes.is_empty())).join("\n\n");
        for password in self.passwords.iter().filter(|it| it.rendered.len() >= SHORTEST_IN_NOTES) {
            notes = notes.replace(&password.rendered, &password.settled);
        }
        notes
    }
}
