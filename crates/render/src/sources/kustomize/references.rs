//! Points the fields that name another object at its final name.

use std::collections::HashMap;

use windlass_manifest::{Diagnostic, Node, Text, Value};

use super::config::{Config, FieldSpec, Leaf};
use super::resource::{Gvk, Id, Resource};
use super::resources::Resources;
use super::{Result, scalar};
use crate::bounds::Guard;

/// An object that has had another identity, without its content.
struct Renamed {
    id: Id,
    /// As it is written.
    namespace: Text,
    earlier: Vec<Id>,
    affixes: [Vec<Text>; 2],
}

/// The namespaces that objects started in, and the renamed objects by each of their earlier names.
#[derive(Default)]
struct Index {
    renamed: Vec<Renamed>,
    by_name: HashMap<Text, Vec<usize>>,
    /// The present namespaces, by the namespace that their objects started in, and whether ServiceAccounts alone are
    /// in each.
    started_in: HashMap<Text, HashMap<Text, bool>>,
}

/// The object whose fields are being updated.
struct Referrer {
    id: Id,
    affixes: [Vec<Text>; 2],
    /// Where a RoleBinding's ServiceAccounts are, which it may refer to across namespaces.
    subject_namespaces: Vec<Text>,
    role: Option<Gvk>,
}

pub fn update(resources: &mut Resources, config: &Config, guard: &Guard) -> Result<()> {
    let index = Index::new(resources);
    let mut by_kind: HashMap<Text, Vec<(&Gvk, &FieldSpec)>> = HashMap::new();
    for resource in resources.iter() {
        by_kind.entry(resource.original_id().gvk.kind.clone()).or_insert_with_key(|kind| {
            let all = config.references.iter().flat_map(|it| it.referrers.iter().map(|spec| (&it.target, spec)));
            all.filter(|(_, spec)| spec.gvk.kind.is_empty() || spec.gvk.kind == *kind).collect()
        });
    }
    resources.edit_all(|resource| {
        let Some(specs) = by_kind.get(&resource.original_id().gvk.kind).filter(|specs| !specs.is_empty()) else {
            return Ok(());
        };
        // With thousands of copies of one base, each reference has thousands of candidates.
        guard.check()?;
        let referrer = Referrer::new(resource)?;
        for (target, spec) in specs {
            if spec.gvk.selects(&resource.original_id().gvk) {
                let role = if spec.path.ends_with("roleRef/name") { referrer.role.as_ref() } else { None };
                let search = Search { index: &index, referrer: &referrer, target, role };
                spec.visit_any(resource, Leaf::Existing, |field| search.update(field))?;
            }
        }
        Ok(())
    })
}

fn affixes(resource: &Resource) -> [Vec<Text>; 2] {
    [resource.history.prefixes.clone(), resource.history.suffixes.clone()]
}

impl Index {
    fn new(resources: &Resources) -> Self {
        let mut index = Self::default();
        for resource in resources.iter() {
            let id = resource.id.clone();
            let earlier = resource.history.ids.clone();
            let present = index.started_in.entry(resource.original_id().namespace.clone()).or_default();
            *present.entry(id.namespace.clone()).or_default() |= id.gvk.kind == "ServiceAccount";
            if earlier.is_empty() {
                continue;
            }
            for id in &earlier {
                let places = index.by_name.entry(id.name.clone()).or_default();
                if places.last() != Some(&index.renamed.len()) {
                    places.push(index.renamed.len());
                }
            }
            index.renamed.push(Renamed { id, namespace: resource.namespace(), earlier, affixes: affixes(resource) });
        }
        index
    }
}

impl Referrer {
    fn new(resource: &Resource) -> Result<Self> {
        let mut subject_namespaces = Vec::new();
        let subjects = if resource.id.gvk.kind == "RoleBinding" { resource.node.items_at(&["subjects"]) } else { &[] };
        for subject in subjects.iter().filter(|subject| subject.str_at(&["kind"]) == Some("ServiceAccount")) {
            let Some(namespace) = subject.get("namespace") else { continue };
            let blank =
                || Diagnostic::error(format!("a subject of {} has a namespace that is not a string", resource.id));
            subject_namespaces.push(namespace.as_str().ok_or_else(|| blank().at(namespace.position))?.into());
        }
        let role = |field| resource.node.at(&["roleRef", field]).map(|node| scalar::text_or_empty(Some(node)));
        let role = role("apiGroup").zip(role("kind")).map(|(group, kind)| Gvk { group, version: Text::new(), kind });
        Ok(Self { id: resource.id.clone(), affixes: affixes(resource), subject_namespaces, role })
    }

    fn sees(&self, other: &Renamed) -> bool {
        self.id.is_cluster_scoped()
            || other.id.is_cluster_scoped()
            || other.id.namespace == self.id.namespace
            || (other.id.gvk.kind == "ServiceAccount" && self.subject_namespaces.contains(&other.namespace))
    }

    /// Whether both went through the same last overlays. Unless `strictly`, having no affix fits any.
    fn shares_affixes(&self, other: &Renamed, strictly: bool) -> bool {
        self.affixes.iter().zip(&other.affixes).all(|(own, other)| match (own.is_empty(), other.is_empty()) {
            (false, false) => own.iter().rev().zip(other.iter().rev()).all(|(a, b)| a == b),
            (a, b) => !strictly || a == b,
        })
    }
}

struct Search<'a> {
    index: &'a Index,
    referrer: &'a Referrer,
    target: &'a Gvk,
    role: Option<&'a Gvk>,
}

impl Search<'_> {
    fn update(&self, field: &mut Node) -> Result<()> {
        match &mut field.value {
            Value::Null => Ok(()),
            Value::List(items) => items.make_mut().iter_mut().try_for_each(|item| self.update(item)),
            Value::Map(_) => self.update_with_namespace(field),
            _ => {
                if let Some(found) = self.choose(field, |_| true, |it| (&it.id.name, ""))? {
                    rename(field, &found.id.name);
                }
                Ok(())
            }
        }
    }

    /// A reference such as a subject, whose namespace follows the object too.
    fn update_with_namespace(&self, reference: &mut Node) -> Result<()> {
        let nameless = || Diagnostic::error("this reference to another object has no `name`").at(reference.position);
        let name = reference.get("name").ok_or_else(nameless)?;
        let namespace = reference.get("namespace").filter(|node| !node.is_null()).map(scalar::text);
        let means_first = namespace.as_ref().is_some_and(|namespace| self.any_started_in(namespace));
        let is_there = |other: &Renamed| {
            let id = if means_first { other.earlier.first().unwrap_or(&other.id) } else { &other.id };
            namespace.as_ref().is_none_or(|namespace| id.namespace == *namespace)
        };
        let Some(found) = self.choose(name, is_there, |it| (&it.id.name, &it.namespace))? else { return Ok(()) };
        let position = reference.position;
        let Some(map) = reference.as_map_mut() else { return Ok(()) };
        rename(map.entry("name"), &found.id.name);
        if !found.namespace.is_empty() {
            let namespace = map.entry("namespace");
            *namespace = scalar::string(found.namespace.clone(), namespace.position.or(position));
        }
        Ok(())
    }

    /// Whether an object that the referrer can see was first in `namespace`.
    fn any_started_in(&self, namespace: &str) -> bool {
        let Some(present) = self.index.started_in.get(namespace) else { return false };
        let has_account = |namespace| present.get(namespace) == Some(&true);
        self.referrer.id.is_cluster_scoped()
            || present.contains_key(&self.referrer.id.namespace)
            || self.referrer.subject_namespaces.iter().any(has_account)
    }

    /// The one object that `name` means. Candidates that agree in `outcome` count as one.
    fn choose(
        &self,
        name: &Node,
        is_there: impl Fn(&Renamed) -> bool,
        outcome: impl for<'r> Fn(&'r Renamed) -> (&'r str, &'r str),
    ) -> Result<Option<&Renamed>> {
        let Some(places) = self.index.by_name.get(&scalar::text(name)) else { return Ok(None) };
        let was = |other: &Renamed, kind: &Gvk| other.earlier.iter().any(|id| kind.selects(&id.gvk));
        let mut candidates: Vec<&Renamed> = (places.iter().map(|place| &self.index.renamed[*place]))
            .filter(|other| self.referrer.sees(other) && was(other, self.target) && is_there(other))
            .filter(|other| self.role.is_none_or(|role| was(other, role)))
            .collect();
        for strictly in [false, true] {
            if candidates.len() > 1 {
                candidates.retain(|other| self.referrer.shares_affixes(other, strictly));
            }
        }
        if candidates.windows(2).all(|pair| outcome(pair[0]) == outcome(pair[1])) {
            return Ok(candidates.first().copied());
        }
        let listed: Vec<String> = candidates.iter().map(|other| other.id.to_string()).collect();
        Err(Diagnostic::error(format!("this reference could mean any of {}", listed.join(", ")))
            .at(name.position)
            .hint("these had the same name before they were renamed; give them different names in their bases"))
    }
}

fn rename(field: &mut Node, name: &Text) {
    if scalar::text(field) != *name {
        *field = scalar::string(name.clone(), field.position);
    }
}
