//! What a project says of an app beside its manifests, and who looks after the app.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use windlass_manifest::ObjectId;

use crate::mirror::Mirror;
use crate::{ClusterIdentity, IgnoreRule, Options};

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
    /// Where that agent reads the project, and where it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_source: Option<AgentSource>,
    pub ignore_differences: Vec<IgnoreRule>,
    /// So that an agent can keep the mirrors fresh while it cannot apply the project.
    pub originals: Vec<Original>,
    /// All that the project has had, so that it still looks for its apps in one that has left the file.
    pub contexts: BTreeSet<String>,
}

/// What tells one agent from another. This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentSource {
    /// The repository, and the project's path in it.
    pub place: String,
    /// The branch or tag that the agent follows.
    pub reference: String,
    /// The cluster that holds the agent's Leases.
    pub cluster: ClusterIdentity,
    /// The namespace of those Leases.
    pub namespace: String,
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
    /// A person who applies the agent's own project does not take the app from the agent. With `--take-over` they
    /// drop the agent's source, so that another agent may take the app.
    pub(crate) fn succeeding(&self, earlier: Option<&Self>, options: Options) -> Self {
        let earlier = earlier.filter(|it| it.project == self.project).cloned().unwrap_or_default();
        let is_taken_by_person = options.take_over && self.agent.is_none();
        let earlier_source = if is_taken_by_person { None } else { earlier.agent_source };
        Self {
            agent: self.agent.clone().or(earlier.agent),
            agent_source: self.agent_source.clone().or(earlier_source),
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

#[cfg(test)]
mod tests {
    use super::*;

    fn management(project: &str, agent: Option<&str>) -> Management {
        let source = |place: &str| AgentSource {
            place: place.into(),
            reference: "main".into(),
            cluster: ClusterIdentity::default(),
            namespace: "agents".into(),
        };
        Management {
            project: project.into(),
            agent: agent.map(String::from),
            agent_source: agent.map(source),
            ..Management::default()
        }
    }

    #[test]
    fn the_agent_is_remembered_until_another_takes_the_app() {
        let earlier = management("shop", Some("first"));
        for (project, agent, take_over, want_agent, want_source) in [
            ("shop", None, false, Some("first"), Some("first")),
            ("shop", None, true, Some("first"), None),
            ("shop", Some("second"), false, Some("second"), Some("second")),
            ("shop", Some("second"), true, Some("second"), Some("second")),
            ("other", None, false, None, None),
        ] {
            let next =
                management(project, agent).succeeding(Some(&earlier), Options { take_over, ..Options::default() });
            assert_eq!(next.agent.as_deref(), want_agent, "{project} {agent:?} {take_over}");
            assert_eq!(
                next.agent_source.map(|source| source.place).as_deref(),
                want_source,
                "{project} {agent:?} {take_over}"
            );
        }
    }

    #[test]
    fn a_record_has_a_source_only_where_an_agent_gave_one() {
        let stored = |agent| serde_json::json!(management("shop", agent));
        assert_eq!(stored(None).get("agentSource"), None);
        assert_eq!(stored(Some("first"))["agentSource"]["place"], "first");
    }
}
