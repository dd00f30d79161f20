//! Finds a manifest's kind, namespace and schema, in the cluster or among the CRDs that are on their way.

use std::collections::HashMap;

use windlass_manifest::{Diagnostic, ErrorKind, FieldPath, GroupKind, Node, Object, ObjectId, api_version};
use windlass_merge::Schema;

use super::{Item, Manifests, Schemas};
use crate::directives::{self, Role, has_option};
use crate::kinds::defined_by;
use crate::pending_writes::{SKIP_DRY_RUN, serves_group};
use crate::volatile::Volatile;
use crate::{App, Catalog, KindInfo, marks};

pub(super) struct Resolver<'a> {
    app: &'a App,
    catalog: &'a Catalog,
    schemas: &'a Schemas,
    crds: HashMap<GroupKind, &'a Object>,
    api_services: Vec<ObjectId>,
}

impl<'a> Resolver<'a> {
    pub fn new(manifests: &'a Manifests, app: &'a App, catalog: &'a Catalog, schemas: &'a Schemas) -> Self {
        let foreseen = || manifests.expected.iter().chain(&manifests.objects);
        let crds = foreseen().filter_map(|object| Some((defined_by(object)?, object))).collect();
        let api_services = foreseen().filter(|object| object.kind() == "APIService").map(Object::id).collect();
        Self { app, catalog, schemas, crds, api_services }
    }

    pub fn kind_of(&self, object: &Object) -> Result<KindInfo, Diagnostic> {
        let (group_kind, version) = (object.group_kind(), object.version());
        let known = match self.crds.get(&group_kind) {
            Some(crd) => Some(KindInfo::from_crd(crd)),
            None => self.catalog.kinds.get(&group_kind).cloned(),
        };
        let comes_later = has_option(object, SKIP_DRY_RUN)
            || self.api_services.iter().any(|service| serves_group(service, object.group()));
        let error = |text: String, field| {
            Diagnostic::error(format!("{}: {text}", object.id())).at(FieldPath::of(&[field]).position_in(object))
        };
        match known {
            Some(kind) if kind.serves(version) || comes_later => Ok(kind),
            None if comes_later => Ok(KindInfo { namespaced: true, ..KindInfo::default() }),
            _ if self.catalog.unavailable_groups.contains(object.group()) => {
                let text = format!("the aggregated API {} is not answering", object.api_version());
                Err(error(text, "apiVersion").hint("see `kubectl get apiservices`"))
            }
            Some(kind) => {
                let text = format!("the cluster does not serve {} in version {}", object.kind(), object.api_version());
                Err(error(text, "apiVersion")
                    .of_kind(ErrorKind::KindNotServed)
                    .hint(format!("use one of its versions: {}", kind.versions.join(", "))))
            }
            None => {
                let text = format!("unknown kind `{}` in {}", object.kind(), object.api_version());
                Err(self.advise_on_unknown_kind(error(text, "kind").of_kind(ErrorKind::KindNotServed), &group_kind))
            }
        }
    }

    fn advise_on_unknown_kind(&self, error: Diagnostic, unknown: &GroupKind) -> Diagnostic {
        let known = || self.catalog.kinds.iter();
        if let Some((other, kind)) = known().find(|(other, _)| other.kind == unknown.kind) {
            let version = kind.versions.first().cloned().unwrap_or_default();
            return error.hint(format!("did you mean `apiVersion: {}`?", api_version(&other.group, &version)));
        }
        let of_group =
            known().map(|(other, _)| other).chain(self.crds.keys()).filter(|other| other.group == unknown.group);
        let error = error.hint("install its CustomResourceDefinition first, or add that to these manifests");
        error.suggest(&unknown.kind, of_group.map(|other| other.kind.as_str()))
    }

    pub fn placed(&self, object: &Object, kind: Option<&KindInfo>) -> Object {
        let mut object = object.clone();
        marks::unmark(&mut object);
        if kind.is_some_and(|kind| !kind.namespaced) {
            object.remove_at(&["metadata", "namespace"]);
        } else if object.at(&["metadata", "namespace"]).is_none_or(|name| name.is_null() || name.as_str() == Some("")) {
            object.set_at(&["metadata", "namespace"], self.app.namespace.as_str());
        }
        object
    }

    fn schema_of(&self, object: &Object) -> Schema {
        let arriving = self.crds.get(&object.group_kind()).and_then(|crd| Schema::from_crd(crd, object.version()));
        arriving
            .or_else(|| self.schemas.get(&(object.api_version().into(), object.kind().into())).cloned())
            .unwrap_or_else(|| Schema::builtin(object.api_version(), object.kind()))
    }

    pub fn item(
        &self,
        manifest: Object,
        alternate: Option<Object>,
        kind: KindInfo,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Item, Vec<Diagnostic>> {
        let (id, role, schema) = (manifest.id(), directives::role(&manifest), self.schema_of(&manifest));
        self.check_name(&manifest, &role)?;
        let mut prepared = windlass_merge::prepare(&manifest, &schema)
            .map_err(|problems| problems.into_iter().map(|it| it.into_error(&id, &manifest)).collect::<Vec<_>>())?;
        warnings.extend(prepared.warnings.drain(..).map(|problem| problem.into_warning(&id, &manifest)));
        if has_option(&manifest, "Validate=false") {
            // Server-side apply has no lenient mode, so what a lenient server would drop is dropped here.
            for problem in windlass_merge::validate(&prepared.object, &schema) {
                if problem.kind == ErrorKind::UnknownField && problem.path.remove_from(&mut prepared.object).is_some() {
                    warnings.push(problem.into_warning(&id, &manifest).note("it is left out, under Validate=false"));
                }
            }
        }
        let other = alternate.as_ref().and_then(|other| windlass_merge::prepare(other, &schema).ok());
        let volatile = other.map(|other| Volatile::between(&prepared.object, &other.object, &schema));
        Ok(Item { id, manifest, prepared, schema, role, kind, volatile: volatile.unwrap_or_default(), alternate })
    }

    fn check_name(&self, manifest: &Object, role: &Role) -> Result<(), Diagnostic> {
        let id = manifest.id();
        let refuse = |text: &str, field| {
            Diagnostic::error(format!("{id}: {text}")).at(FieldPath::of(&["metadata", field]).position_in(manifest))
        };
        let is_ours =
            id.name.strip_prefix(&self.app.record_name()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        if id.name.is_empty() && *role == Role::Ordinary {
            Err(refuse("only a hook may use generateName", "generateName").hint("give it a name, or make it a hook"))
        } else if matches!(id.name.as_str(), "." | "..") || id.name.contains(['/', '%']) {
            Err(refuse("a name may not be `.` or `..`, nor hold `/` or `%`", "name"))
        } else if manifest
            .at(&["metadata", "namespace"])
            .is_some_and(|name: &Node| !name.as_str().is_some_and(marks::is_dns_label))
        {
            Err(refuse("metadata.namespace must be a string of lower-case letters, digits and dashes", "namespace"))
        } else if is_ours
            && id.namespace == self.app.namespace.as_str()
            && ["ConfigMap", "Secret", "Lease"].contains(&id.kind.as_str())
        {
            Err(refuse("the app's own record has this name", "name").hint("rename it"))
        } else {
            Ok(())
        }
    }
}
