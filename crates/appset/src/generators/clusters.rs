//! The `clusters` generator.

use std::collections::BTreeMap;

use windlass_manifest::{Diagnostic, Node};

use super::Generators;
use crate::limits::STEP;
use crate::selector::Selector;
use crate::template::normalize;
use crate::value::{Entries, Value};
use crate::{Cluster, fields};

/// The label that makes a Secret a cluster. Sets select by it to leave out Argo CD's own cluster.
const SECRET_TYPE: (&str, &str) = ("argocd.argoproj.io/secret-type", "cluster");

impl Generators<'_> {
    pub(super) fn clusters(&self, settings: &Node) -> Result<Vec<Entries>, Diagnostic> {
        let selector = Selector::read(settings.get("selector"))?;
        let clusters = self.clusters.get_or_init(|| self.read_clusters()).as_ref().map_err(Clone::clone)?;
        self.renderer.spend(clusters.len() * STEP)?;
        let mut found = Vec::new();
        for cluster in clusters {
            let label = |key: &str| cluster.labels.get(key).map(String::as_str);
            if selector.is_empty() || (cluster.has_secret && selector.matches(label)) {
                self.push(&mut found, self.with_values(self.parameters_of(cluster), settings)?)?;
            }
        }
        if fields::flag(settings, "flatList")? {
            return Ok(vec![Entries::from([("clusters".into(), Value::from_iter(found))])]);
        }
        Ok(found)
    }

    fn read_clusters(&self) -> Result<Vec<Cluster>, Diagnostic> {
        let mut clusters = self.world.clusters()?;
        for cluster in clusters.iter_mut().filter(|cluster| cluster.has_secret) {
            cluster.labels.insert(SECRET_TYPE.0.into(), SECRET_TYPE.1.into());
        }
        // Argo CD's order is random, apart from its own cluster. A fixed one keeps a `flatList` from changing.
        clusters.sort_by(|a, b| (!a.has_secret, &a.name).cmp(&(!b.has_secret, &b.name)));
        Ok(clusters)
    }

    fn parameters_of(&self, cluster: &Cluster) -> Entries {
        let mut parameters = Entries::from([
            ("name".into(), cluster.name.as_str().into()),
            ("nameNormalized".into(), normalize(&cluster.name).into()),
            ("server".into(), cluster.server.as_str().into()),
            ("project".into(), cluster.project.as_str().into()),
        ]);
        if !cluster.has_secret {
            return parameters;
        }
        let mut metadata = Entries::new();
        for (name, strings) in [("labels", &cluster.labels), ("annotations", &cluster.annotations)] {
            if !strings.is_empty() {
                self.add_strings(&mut metadata, name, entries(strings));
            }
        }
        if self.renderer.is_go() {
            parameters.insert("metadata".into(), metadata.into());
        } else {
            self.add_strings(&mut parameters, "metadata", metadata);
        }
        parameters
    }
}

fn entries(strings: &BTreeMap<String, String>) -> Entries {
    strings.iter().map(|(key, value)| (key.as_str().into(), value.as_str().into())).collect()
}
