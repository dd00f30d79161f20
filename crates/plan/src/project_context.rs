//! What a project says of an app beside its manifests, and who looks after the app.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use windlass_manifest::ObjectId;

use crate::IgnoreRule;
use crate::mirror::Mirror;

/// A run that has none, such as a rollback, keeps what the record says and leaves the mirrors as they are.
#[derive(Clone)]
pub struct ProjectContext {
    pub management: Management,
    pub mirrors: Vec<Mirror>,
    pub neighbours: Neighbours,
}

/// What the project's apps declare on one cluster, their records too, each with the app that does.
pub type Neighbours = Arc<HashMap<ObjectId, crate::App>>;

/// This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Management {
    pub project: String,
    /// The repository of the agent that manages the app.
    pub agent: Option<String>,
    pub ignore_differences: Vec<IgnoreRule>,
    /// So that an agent can keep the mirrors fresh while it cannot apply the project.
    pub originals: Vec<Original>,
    /// All that the project has had, so that it still looks for its apps in one that has left the file.
    pub contexts: BTreeSet<String>,
}

/// Of a mirror. This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Original {
    pub context: Option<String>,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl Management {
    /// A person who applies the agent's own project does not take the app from the agent.
    pub(crate) fn succeeding(&self, earlier: Option<&Self>) -> Self {
        let earlier = earlier.filter(|it| it.project == self.project).cloned().unwrap_or_default();
        Self {
            agent: self.agent.clone().or(earlier.agent),
            contexts: &self.contexts | &earlier.contexts,
            ..self.clone()
        }
    }

    /// Whether it is worth a write of its own. Another app's new context is not.
    pub(crate) fn is_news_beside(&self, stored: Option<&Self>) -> bool {
        stored.is_none_or(|stored| *stored != Self { contexts: stored.contexts.clone(), ..self.clone() })
    }
}

/// Tells agents to leave the app alone. This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspension {
    pub by: String,
    pub reason: Option<String>,
    pub since: Timestamp,
}
