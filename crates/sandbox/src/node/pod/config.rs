//! The ConfigMaps and Secrets that a pod cannot start without. The messages are worded as the kubelet's.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::node::api::{items, text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ConfigMap,
    Secret,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub kind: Kind,
    pub name: String,
}

/// The keys of each source that exists.
#[derive(Debug, Default)]
pub struct Config(pub BTreeMap<Source, BTreeSet<String>>);

struct Need<'a> {
    source: Source,
    keys: Vec<&'a str>,
}

impl Config {
    /// Why one of the pod's volumes cannot be mounted.
    pub fn mount_problem(&self, pod: &Value) -> Option<String> {
        mounted_volumes(pod).find_map(|volume| {
            let why = self.first_unmet(volume_needs(volume), |source, key| match source.kind {
                Kind::ConfigMap => format!("configmap references non-existent config key: {key}"),
                Kind::Secret => format!("references non-existent secret key: {key}"),
            })?;
            Some(format!("MountVolume.SetUp failed for volume {:?} : {why}", text(&volume["name"])))
        })
    }

    /// Why the container's environment cannot be made.
    pub fn environment_problem(&self, pod: &Value, container: &Value) -> Option<String> {
        let namespace = text(&pod["metadata"]["namespace"]);
        self.first_unmet(environment_needs(container), |Source { kind, name }, key| {
            format!("couldn't find key {key} in {kind:?} {namespace}/{name}")
        })
    }

    fn first_unmet(&self, needs: Vec<Need>, no_key: impl Fn(&Source, &str) -> String) -> Option<String> {
        needs.iter().find_map(|Need { source, keys }| match self.0.get(source) {
            // Many a Secret is made by a program, such as an init container, and no program runs here.
            None if source.kind == Kind::Secret => None,
            None => Some(format!("configmap {:?} not found", source.name)),
            Some(present) => keys.iter().find(|key| !present.contains(**key)).map(|key| no_key(source, key)),
        })
    }
}

pub fn sources(pod: &Value) -> BTreeSet<Source> {
    let needs = mounted_volumes(pod).flat_map(volume_needs).chain(containers(pod).flat_map(environment_needs));
    needs.map(|need| need.source).collect()
}

/// In the order in which they start.
pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["spec"]["initContainers"]).iter().chain(items(&pod["spec"]["containers"]))
}

/// The service account's volume is left out: every pod has it, and its ConfigMap is in every namespace.
fn mounted_volumes(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["spec"]["volumes"]).iter().filter(|volume| {
        let mut mounts = containers(pod).flat_map(|container| items(&container["volumeMounts"]));
        mounts.any(|mount| mount["name"] == volume["name"]) && !text(&volume["name"]).starts_with("kube-api-access-")
    })
}

fn volume_needs(volume: &Value) -> Vec<Need<'_>> {
    let holders = [volume].into_iter().chain(items(&volume["projected"]["sources"]));
    holders.flat_map(|holder| needs(&holder["configMap"], &holder["secret"])).collect()
}

fn environment_needs(container: &Value) -> Vec<Need<'_>> {
    let whole = items(&container["envFrom"]).iter().flat_map(|from| needs(&from["configMapRef"], &from["secretRef"]));
    let single = items(&container["env"]).iter().map(|variable| &variable["valueFrom"]);
    whole.chain(single.flat_map(|from| needs(&from["configMapKeyRef"], &from["secretKeyRef"]))).collect()
}

fn needs<'a>(config_map: &'a Value, secret: &'a Value) -> impl Iterator<Item = Need<'a>> {
    [(Kind::ConfigMap, config_map), (Kind::Secret, secret)].into_iter().filter_map(|(kind, reference)| {
        let name = reference["name"].as_str().or(reference["secretName"].as_str())?.to_owned();
        if reference["optional"] == true {
            return None;
        }
        let keys = [reference].into_iter().chain(items(&reference["items"])).filter_map(|it| it["key"].as_str());
        Some(Need { source: Source { kind, name }, keys: keys.collect() })
    })
}
