//! What a Workload needs to know of its earlier releases. It is all read from the objects that it generated then.

use std::collections::BTreeMap;

use windlass_manifest::Object;

/// The label of a Deployment, StatefulSet or Rollout that names the strategy that it was released with.
pub(crate) const STRATEGY_LABEL: &str = "windlass.dev/strategy";
/// The label beside [`STRATEGY_LABEL`] on the release that leaves canaries. It holds a digest of that release.
pub(crate) const CHANGEOVER_LABEL: &str = "windlass.dev/changeover";
/// The label of an init Job that names its Workload.
pub(crate) const INIT_LABEL: &str = "windlass.dev/init-of";

/// The last release of each Workload, by its namespace and name. The default is for an app that has never been applied.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Past(BTreeMap<(String, String), Release>);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Release {
    pub strategy: Option<String>,
    pub changeover: Option<String>,
    pub init_job: Option<Object>,
}

impl Past {
    /// Reads the releases from the objects of the app's last completed revision, as they were rendered.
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

    /// Finds a Workload's last release. Objects that name no namespace are in `default_namespace`.
    pub(crate) fn find(
        &self,
        namespace: Option<&str>,
        name: &str,
        default_namespace: Option<&str>,
    ) -> Option<&Release> {
        let within = |namespace: &str| self.0.get(&(namespace.to_owned(), name.to_owned()));
        if let Some(release) = namespace.and_then(within) {
            return Some(release);
        }
        if namespace == default_namespace { within("") } else { None }
    }
}
