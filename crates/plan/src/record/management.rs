//! Who looks after an app, and what its project has said of it. These are stored formats.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::input::options::Options;
use crate::record::cluster_identity::ClusterIdentity;
use crate::record::digest;

/// What the record keeps of the project that an app was last applied from.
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
    /// The originals of the mirrors, so that an agent can keep the mirrors fresh while it cannot apply the project.
    pub originals: Vec<Original>,
    /// All contexts that the project has had, so that it still looks for its apps in one that has left the file.
    pub contexts: BTreeSet<String>,
    /// It is `None` for an app that the project's file lists itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub included: Option<Included>,
}

/// What must be known of an included app once its document is gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Included {
    /// The app's own document and those that have led to it, such as `ApplicationSet argocd/shops`, the nearest first.
    pub lineage: Vec<String>,
    /// Those of them that the controller would leave in place, with all that they lead to, if they were removed.
    pub kept_with: Vec<String>,
    /// The name of the cluster where the controller would run, among the project's.
    pub controller: Option<String>,
    /// The name of the app's cluster among the project's.
    pub cluster: Option<String>,
    /// The user that is impersonated for the app.
    pub account: Option<String>,
    /// The controller would leave the app's objects running, so `pruneApps` does too.
    pub outlives_its_document: bool,
    /// The app, or a document above it, is synced by hand. No agent deletes it.
    pub is_by_hand: bool,
}

/// What tells one agent from another.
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
    /// A person has passed `--take-over`, so an agent that cannot read those Leases may take this one for gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_be_gone: bool,
}

impl AgentSource {
    /// The value of the label that the Leases of all agents of this repository, path and ref share.
    pub fn label_value(&self) -> String {
        digest::plain(&format!("{} {}", self.place, self.reference))[..10].into()
    }
}

/// One entry of `ignoreDifferences`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct IgnoreRule {
    pub group: Option<String>,
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// JSON pointers and jq paths.
    pub fields: Vec<String>,
    pub managers: Vec<String>,
}

/// The object that a mirror is a copy of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Original {
    pub context: Option<String>,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl Management {
    /// What the record says once a run with this management has followed `earlier`.
    ///
    /// A person who applies the agent's own project does not take the app from the agent. With `--take-over` they
    /// say that it may be gone, which matters only to an agent that cannot see for itself.
    pub(crate) fn merged_with(&self, earlier: Option<&Self>, options: Options) -> Self {
        let earlier = earlier.filter(|earlier| earlier.project == self.project).cloned().unwrap_or_default();
        let mut earlier_source = earlier.agent_source;
        if let Some(source) = &mut earlier_source {
            source.may_be_gone |= options.take_over;
        }
        Self {
            agent: self.agent.clone().or(earlier.agent),
            agent_source: self.agent_source.clone().or(earlier_source),
            contexts: &self.contexts | &earlier.contexts,
            ..self.clone()
        }
    }

    /// Whether the difference from `stored` is worth a write of its own. Another app's new context is not.
    pub(crate) fn needs_storing(&self, stored: Option<&Self>) -> bool {
        stored.is_none_or(|stored| *stored != Self { contexts: stored.contexts.clone(), ..self.clone() })
    }
}

/// A request that agents leave the app alone.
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
            may_be_gone: false,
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
            ("shop", None, true, Some("first"), Some("first?")),
            ("shop", Some("second"), false, Some("second"), Some("second")),
            ("shop", Some("second"), true, Some("second"), Some("second")),
            ("other", None, false, None, None),
        ] {
            let next =
                management(project, agent).merged_with(Some(&earlier), Options { take_over, ..Options::default() });
            assert_eq!(next.agent.as_deref(), want_agent, "{project} {agent:?} {take_over}");
            assert_eq!(
                next.agent_source.map(|source| source.place + if source.may_be_gone { "?" } else { "" }).as_deref(),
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
