//! What Argo CD's ConfigMap says of health, of kustomize, and of the objects and fields that it leaves alone.

use std::collections::BTreeMap;

use serde::Deserialize;
use windlass_formats::Written;
use windlass_formats::project::{IgnoreDifferences, Selector};
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FieldPath, FileName, Map, Node, Object, Text};

use super::{GROUP, fits};
use crate::nodes::text_under;
use crate::pool::Pool;

pub const CONFIG_MAP: &str = "argocd-cm";
const CUSTOMIZATIONS: &str = "resource.customizations";
const HEALTH: &str = "resource.customizations.health.";
const IGNORED: &str = "resource.customizations.ignoreDifferences.";
const FILTERS: [&str; 2] = ["resource.exclusions", "resource.inclusions"];
const BUILD_OPTIONS: &str = "kustomize.buildOptions";

pub struct Settings {
    /// The keys of the ConfigMap. There are none if the repository does not have it.
    keys: Map,
    /// The registries that the Secrets of repositories say are reached without TLS.
    without_tls: Vec<String>,
    /// The exclusions and the inclusions of each copy of the ConfigMap that has either.
    filters: Vec<[Option<Node>; 2]>,
    /// The keys on which the copies disagree.
    pub warnings: Vec<Diagnostic>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Exclusion {
    api_groups: Vec<String>,
    kinds: Vec<String>,
    clusters: Vec<String>,
}

impl Settings {
    pub fn of(pool: &Pool, written: &[Object]) -> Self {
        let is_it = |object: &&Object| {
            object.is(GROUP, "ArgoCD") || (object.is("", "ConfigMap") && object.name() == CONFIG_MAP)
        };
        let mut found: Vec<&Object> = pool.objects().filter(is_it).collect();
        if found.is_empty() {
            found = written.iter().filter(is_it).collect();
        }
        // Copies for several installations may disagree, and then nothing says which one is meant.
        let mut keys: BTreeMap<Text, Option<Node>> = BTreeMap::new();
        let mut warnings = Vec::new();
        let copies: Vec<Map> = found.into_iter().map(|it| keys_of(it).into_iter().collect()).collect();
        for (key, value) in copies.iter().flat_map(Map::iter) {
            let known = keys.entry(key.clone()).or_insert_with(|| Some(value.clone()));
            if known.take_if(|known| known != value).is_some() && key.starts_with("resource.") {
                let effect = if FILTERS.contains(&key.as_str()) {
                    "only what all leave out is left out"
                } else {
                    "it has no effect"
                };
                let warning = Diagnostic::warning(format!("copies of {CONFIG_MAP} differ in {key}, so {effect}"));
                warnings.push(warning.at(value.position).hint("remove the copies that are not in use"));
            }
        }
        let filters = copies.iter().map(|copy| FILTERS.map(|key| copy.get(key).cloned()));
        let secrets = pool.objects().chain(written).filter(|it| it.kind() == "Secret");
        let insecure = secrets.filter(|it| text_under(it, "insecureOCIForceHttp").as_deref() == Some("true"));
        Self {
            filters: filters.filter(|lists| lists.iter().any(Option::is_some)).collect(),
            warnings,
            keys: keys.into_iter().filter_map(|(key, value)| Some((key, value?))).collect(),
            without_tls: insecure.filter_map(|secret| text_under(secret, "url")).collect(),
        }
    }

    pub fn is_without_tls(&self, url: &str) -> bool {
        let bare = |url: &str| format!("{}/", url.trim_start_matches("oci://").trim_end_matches('/'));
        self.without_tls.iter().any(|registry| bare(url).starts_with(&bare(registry)))
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.keys.get(key)?.as_str()
    }

    pub fn health_scripts(&self) -> Option<Node> {
        let mut scripts = self.keys.clone();
        scripts.retain(|key, _| key == CUSTOMIZATIONS || key.starts_with(HEALTH));
        (!scripts.is_empty()).then(|| scripts.into())
    }

    /// Whether kustomize gets a flag. Where its flags are not known, a kustomization that needs one must have had it.
    pub fn has_build_option(&self, word: &str) -> bool {
        self.text(BUILD_OPTIONS).is_none_or(|options| options.contains(word))
    }

    /// Whether the accounts of AppProjects are impersonated. They are, unless the ConfigMap says otherwise.
    pub fn impersonates(&self) -> bool {
        self.text("application.sync.impersonation.enabled") != Some("false")
    }

    /// The fields that are ignored in every Application.
    pub fn ignored_differences(&self) -> Result<Vec<Written<IgnoreDifferences>>, Diagnostic> {
        let mut rules = Vec::new();
        for (key, text) in self.keys.iter() {
            let Some(subject) = key.strip_prefix(IGNORED) else { continue };
            let Some(mut rule) = parse::<IgnoreDifferences>(text)? else { continue };
            if subject != "all" {
                let (group, kind) = subject.split_once('_').unwrap_or(("", subject));
                (rule.group, rule.kind) = (Some(group.into()), Some(kind.into()));
            }
            rules.push(Written::at(rule, text.position));
        }
        Ok(rules)
    }

    /// The objects of `objects` that Argo CD would neither watch nor apply on this server.
    pub fn excluded(&self, objects: &[Object], server: &str) -> Result<Vec<Written<Selector>>, Diagnostic> {
        let list = |text: &Option<Node>| {
            text.as_ref().map_or(Ok(None), parse::<Vec<Exclusion>>).map(Option::unwrap_or_default)
        };
        let any = |patterns: &[String], name: &str| patterns.is_empty() || patterns.iter().any(|it| fits(it, name));
        let is_in = |entries: &[Exclusion], object: &Object| {
            entries.iter().any(|it| {
                any(&it.clusters, server) && any(&it.api_groups, object.group()) && any(&it.kinds, object.kind())
            })
        };
        let mut left_out = Vec::from_iter(objects.iter().filter(|_| !self.filters.is_empty()));
        for [exclusions, inclusions] in &self.filters {
            let (exclusions, inclusions) = (list(exclusions)?, list(inclusions)?);
            let has_inclusions = inclusions.iter().any(|it| any(&it.clusters, server));
            left_out.retain(|it| is_in(&exclusions, it) || (has_inclusions && !is_in(&inclusions, it)));
        }
        Ok(left_out.into_iter().map(|object| crate::nodes::every(object.group(), Some(object.kind()))).collect())
    }
}

/// Reads the YAML that a key holds as text.
fn parse<T: serde::de::DeserializeOwned>(text: &Node) -> Result<Option<T>, Diagnostic> {
    let read = || {
        let documents = yaml::parse(text.as_str().unwrap_or_default(), FileName::new(CONFIG_MAP), Dialect::Settings)?;
        documents.first().map(|document| windlass_formats::read_known(document, FieldPath::default())).transpose()
    };
    read().map_err(|problem| problem.about(CONFIG_MAP).at(text.position))
}

/// The keys of the ConfigMap, or those that the operator of Argo CD would write for its own kind.
fn keys_of(object: &Object) -> Vec<(Text, Node)> {
    let entries = |path| object.entries_at(path).map(|(key, value)| (key.clone(), value.clone()));
    let mut keys: Vec<_> = entries(&["data"]).chain(entries(&["spec", "extraConfig"])).collect();
    for (field, key) in [("kustomizeBuildOptions", BUILD_OPTIONS), ("resourceExclusions", "resource.exclusions")] {
        keys.extend(object.at(&["spec", field]).map(|value| (key.into(), value.clone())));
    }
    for check in object.items_at(&["spec", "resourceHealthChecks"]) {
        let names: Vec<_> = ["group", "kind"].iter().filter_map(|field| check.str_at(&[field])).collect();
        let key = format!("{HEALTH}{}", names.join("_").trim_start_matches('_'));
        keys.extend(check.get("check").map(|script| (key.into(), script.clone())));
    }
    keys
}
