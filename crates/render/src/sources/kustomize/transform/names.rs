//! Namespaces, prefixes and suffixes.

use windlass_manifest::{Node, Text};

use crate::sources::kustomize::config::{FieldSpec, Leaf};
use crate::sources::kustomize::fields::{Fields, Word};
use crate::sources::kustomize::resource::Resource;
use crate::sources::kustomize::resources::Resources;
use crate::sources::kustomize::{Build, Result, scalar};

#[derive(Clone, Copy, PartialEq)]
pub enum Affix {
    Prefix,
    Suffix,
}

impl Affix {
    pub fn apply(self, build: &Build, affix: &Word, specs: &[FieldSpec], resources: &mut Resources) -> Result<()> {
        resources.edit_all(|resource| {
            let original = resource.original_id().gvk.clone();
            let has_fixed_name = matches!(original.kind.as_str(), "CustomResourceDefinition" | "Namespace")
                || (original.kind == "APIService" && original.group == "apiregistration.k8s.io");
            for spec in specs.iter().filter(|spec| !has_fixed_name && spec.gvk.selects(&original)) {
                if spec.path == "metadata/name" && !affix.is_empty() {
                    resource.remember_id();
                    let history = &mut resource.history;
                    if self == Self::Prefix { &mut history.prefixes } else { &mut history.suffixes }
                        .push(affix.text.clone());
                }
                spec.visit(resource, Leaf::Scalar, |field| self.attach(affix, field))?;
                resource.refresh(&build.schemas);
            }
            Ok(())
        })
    }

    fn attach(self, affix: &str, field: &mut Node) -> Result<()> {
        scalar::require_scalar(field)?;
        let old = scalar::text(field);
        let text = if self == Self::Prefix { [affix, &old] } else { [&old, affix] }.concat();
        *field = scalar::retyped(field, &text, field.position);
        Ok(())
    }
}

/// Which subjects of a RoleBinding or ClusterRoleBinding get the namespace.
#[derive(Clone, Copy, PartialEq)]
enum Subjects {
    NamedDefault,
    ServiceAccounts,
    None,
}

pub struct Namespace {
    name: Word,
    unset_only: bool,
    subjects: Subjects,
}

impl Namespace {
    pub fn new(name: Word) -> Self {
        Self { name, unset_only: false, subjects: Subjects::NamedDefault }
    }

    pub fn of_plugin(plugin: &Resource, fields: &Fields) -> Result<Self> {
        let mode = fields.word("setRoleBindingSubjects")?;
        let subjects = match &*mode {
            "" | "defaultOnly" => Subjects::NamedDefault,
            "allServiceAccounts" => Subjects::ServiceAccounts,
            "none" => Subjects::None,
            _ => return Err(mode.error("`setRoleBindingSubjects` must be defaultOnly, allServiceAccounts or none")),
        };
        let name = Word { text: plugin.namespace(), position: plugin.node.position };
        Ok(Self { name, unset_only: fields.flag("unsetOnly")?, subjects })
    }

    pub fn apply(&self, build: &Build, specs: &[FieldSpec], resources: &mut Resources) -> Result<()> {
        if self.name.is_empty() {
            return Ok(());
        }
        resources.edit_all(|resource| {
            if !resource.history.is_from_helm {
                resource.remember_id();
                self.move_object(resource, specs)?;
                resource.refresh(&build.schemas);
            }
            Ok(())
        })?;
        resources.check_unique().map_err(|problem| match self.name.position {
            Some(position) => problem.note(format!("both were moved into one namespace by {position}")),
            None => problem,
        })
    }

    pub fn move_object(&self, resource: &mut Resource, specs: &[FieldSpec]) -> Result<()> {
        if !resource.id.is_cluster_scoped()
            && let Some(metadata) = resource.node.get_mut("metadata").and_then(Node::as_map_mut)
        {
            self.set(metadata.entry("namespace"))?;
        }
        let kind = resource.id.gvk.kind.clone();
        let is_binding = kind == "RoleBinding" || kind == "ClusterRoleBinding";
        if is_binding {
            self.set_subjects(&mut resource.node)?;
        }
        let is_core = resource.node.str_at(&["apiVersion"]) == Some("v1");
        let applies = |spec: &&FieldSpec| match spec.path.as_str() {
            "metadata/namespace" => false,
            "metadata/name" => is_core,
            "subjects" | "subjects/namespace" => !is_binding || spec.gvk.kind != kind,
            _ => true,
        };
        specs.iter().filter(applies).try_for_each(|spec| spec.visit(resource, Leaf::Scalar, |field| self.set(field)))
    }

    fn set(&self, field: &mut Node) -> Result<()> {
        scalar::require_scalar(field)?;
        if !self.unset_only || scalar::text_or_empty(Some(field)).is_empty() {
            *field = scalar::in_place_of(field, self.name.node());
        }
        Ok(())
    }

    fn set_subjects(&self, binding: &mut Node) -> Result<()> {
        let (field, wanted): (_, Text) = match self.subjects {
            Subjects::NamedDefault => ("name", "default".into()),
            Subjects::ServiceAccounts => ("kind", "ServiceAccount".into()),
            Subjects::None => return Ok(()),
        };
        let subjects = binding.get_mut("subjects").and_then(Node::as_list_mut);
        for subject in subjects.into_iter().flat_map(|subjects| subjects.make_mut()) {
            if scalar::text_or_empty(subject.get(field)) == wanted
                && let Some(subject) = subject.as_map_mut()
            {
                self.set(subject.entry("namespace"))?;
            }
        }
        Ok(())
    }
}
