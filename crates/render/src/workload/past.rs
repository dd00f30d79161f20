//! What a Workload needs to know of its earlier releases. It is all read from the objects that it generated then.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};
use windlass_manifest::{Node, Object};

/// On the Deployment, StatefulSet or Rollout: the strategy that it was released with.
pub(super) const STRATEGY_LABEL: &str = "windlass.dev/strategy";
/// Beside it, on the release that leaves canaries: a digest of that release.
pub(super) const CHANGEOVER_LABEL: &str = "windlass.dev/changeover";
/// On an init Job: the name of its Workload.
pub(super) const INIT_LABEL: &str = "windlass.dev/init-of";

/// By namespace and name of the Workload. The default is that of an application that has never been applied.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Past(BTreeMap<(String, String), Release>);

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Release {
    pub strategy: Option<String>,
    pub changeover: Option<String>,
    pub init_job: Option<Object>,
}

impl Past {
    /// From the objects of the application's last completed revision, as they were rendered.
    pub fn of<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let mut past = Self::default();
        for object in objects {
            if let Some(strategy) = object.label(STRATEGY_LABEL) {
                let release = past.entry(object, object.name());
                release.strategy = Some(strategy.to_owned());
                release.changeover = object.label(CHANGEOVER_LABEL).map(str::to_owned);
            } else if let Some(workload) = object.label(INIT_LABEL) {
                past.entry(object, workload).init_job = Some(object.clone());
            }
        }
        past
    }

    fn entry(&mut self, object: &Object, workload: &str) -> &mut Release {
        self.0.entry((object.namespace().to_owned(), workload.to_owned())).or_default()
    }

    /// Objects that name no namespace are in `default_namespace`.
    pub(super) fn find(
        &self,
        namespace: Option<&str>,
        name: &str,
        default_namespace: Option<&str>,
    ) -> Option<&Release> {
        let within = |namespace: &str| self.0.get(&(namespace.to_owned(), name.to_owned()));
        namespace.and_then(within).or_else(|| within("").filter(|_| namespace == default_namespace))
    }
}

impl super::Context<'_> {
    pub(super) fn last_release(&self) -> Option<&Release> {
        self.destination.past.find(self.namespace(), self.name, self.destination.namespace.as_deref())
    }
}

pub(super) fn digest(node: &Node) -> String {
    hex::encode(Sha256::digest(node.to_json())).chars().take(8).collect()
}
