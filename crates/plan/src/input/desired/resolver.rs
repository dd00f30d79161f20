//! Finds a manifest's kind, namespace and schema, in the cluster or among the CRDs that are on their way.

use std::collections::HashMap;

use windlass_manifest::{Diagnostic, ErrorKind, FieldPath, GroupKind, Object, ObjectId, api_version};
use windlass_merge::Schema;

use super::item::Item;
use crate::input::catalog::{Catalog, KindInfo, Schemas};
use crate::input::directives::{self, Role, SKIP_DRY_RUN, has_option};
use crate::input::kinds::{defined_by, serves_group};
use crate::input::manifests::Manifests;
use crate::record::marks::{self, App};
use crate::steps::volatile::Volatile;

const NAMESPACE: [&str; 2] = ["metadata", "namespace"];

pub(super) struct Resolver<'a> {
    app: &'a App,
    catalog: &'a Catalog,
    schemas: &'a Schemas,
    /// The CRDs that the app or its dependencies bring, by the kind that each defines.
    crds: HashMap<GroupKind, &'a Object>,
    /// The APIServices that the app or its dependencies bring.
    api_services: Vec<ObjectId>,
    no_validate: bool,
}

impl<'a> Resolver<'a> {
    pub fn new(manifests: &'a Manifests, app: &'a App, catalog: &'a Catalog, schemas: &'a Schemas) -> Self {
        let foreseen = || manifests.expected.iter().chain(&manifests.objects);
        let crds = foreseen().filter_map(|object| Some((defined_by(object)?, object))).collect();
        let api_services = foreseen().filter(|object| object.kind() == "APIService").map(Object::id).collect();
        Self { app, catalog, schemas, crds, api_services, no_validate: manifests.no_validate }
    }

    pub fn kind_of(&self, object: &Object) -> Result<KindInfo, Diagnostic> {
        let group_kind = object.group_kind();
        let known = match self.crds.get(&group_kind) {
            Some(crd) => Some(KindInfo::from_crd(crd)),
            None => self.catalog.kinds.get(&group_kind).cloned(),
        };
        let comes_later = has_option(object, SKIP_DRY_RUN)
            || self.api_services.iter().any(|service| serves_group(service, object.group()));
        match known {
            Some(kind) if kind.serves(object.version()) || comes_later => Ok(kind),
            None if comes_later => Ok(KindInfo { namespaced: true, ..KindInfo::default() }),
            _ if self.catalog.unavailable_groups.contains(object.group()) => {
                let text = format!("the aggregated API {} is not answering", object.api_version());
                Err(error_at(object, &["apiVersion"], &text).hint("see `kubectl get apiservices`"))
            }
            Some(kind) => {
                let text = format!("the cluster does not serve {} in version {}", object.kind(), object.api_version());
                let error = error_at(object, &["apiVersion"], &text).of_kind(ErrorKind::KindNotServed);
                Err(error.hint(format!("use one of its versions: {}", kind.versions.join(", "))))
            }
            None => Err(self.unknown_kind(object)),
        }
    }

    fn unknown_kind(&self, object: &Object) -> Diagnostic {
        let text = format!("unknown kind `{}` in {}", object.kind(), object.api_version());
        let error = error_at(object, &["kind"], &text).of_kind(ErrorKind::KindNotServed);
        if let Some((other, info)) = self.catalog.kinds.iter().find(|(other, _)| other.kind == object.kind()) {
            let version = info.versions.first().cloned().unwrap_or_default();
            return error.hint(format!("did you mean `apiVersion: {}`?", api_version(&other.group, &version)));
        }
        let of_group = self.catalog.kinds.keys().chain(self.crds.keys()).filter(|other| other.group == object.group());
        let error = error.hint("install its CustomResourceDefinition first, or add that to these manifests");
        error.suggest(object.kind(), of_group.map(|other| other.kind.as_str()))
    }

    /// A copy of `object` without our marks, that has a namespace exactly if its kind does or is unknown.
    pub fn with_namespace_settled(&self, object: &Object, kind: Option<&KindInfo>) -> Object {
        let mut object = object.clone();
        marks::unmark(&mut object);
        if kind.is_some_and(|kind| !kind.namespaced) {
            object.remove_at(&NAMESPACE);
        } else if object.at(&NAMESPACE).is_none_or(|name| name.is_null() || name.as_str() == Some("")) {
            object.set_at(&NAMESPACE, self.app.namespace.as_str());
        }
        object
    }

    fn schema_of(&self, object: &Object) -> Schema {
        if let Some(crd) = self.crds.get(&object.group_kind())
            && let Some(schema) = Schema::from_crd(crd, object.version())
        {
            return schema;
        }
        match self.schemas.get(&(object.api_version().into(), object.kind().into())) {
            Some(schema) => schema.clone(),
            None => Schema::builtin(object.api_version(), object.kind()),
        }
    }

    /// Checks and prepares a manifest whose namespace is settled. `generated` are its second rendering, and the
    /// manifest with its generated values settled.
    pub fn item(
        &self,
        mut manifest: Object,
        generated: Option<[&Object; 2]>,
        kind: KindInfo,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Item, Vec<Diagnostic>> {
        let id = manifest.id();
        let role = directives::role(&manifest);
        let schema = self.schema_of(&manifest);
        self.check_name(&manifest, &role)?;
        let mut generated = generated.map(|pair| pair.map(|object| self.with_namespace_settled(object, Some(&kind))));
        for object in generated.iter_mut().flatten().chain([&mut manifest]) {
            object.fit_open_types(&schema);
        }
        let settled = generated.as_ref().map_or(&manifest, |[_, settled]| settled);
        let mut prepared = match windlass_merge::prepare(settled, &schema) {
            Ok(prepared) => prepared,
            Err(problems) => {
                return Err(problems.into_iter().map(|problem| problem.into_error(&id, &manifest)).collect());
            }
        };
        let overflows = windlass_merge::overflows(&prepared.object, &schema);
        if !overflows.is_empty() {
            return Err(overflows.into_iter().map(|problem| problem.into_error(&id, &manifest)).collect());
        }
        warnings.extend(prepared.warnings.drain(..).map(|problem| problem.into_warning(&id, &manifest)));
        if self.no_validate || has_option(&manifest, "Validate=false") {
            let note = if self.no_validate { "it is left out" } else { "it is left out, under Validate=false" };
            // Server-side apply has no lenient mode, so what a lenient server would drop is dropped here.
            for problem in windlass_merge::validate(&prepared.object, &schema) {
                if problem.kind == ErrorKind::UnknownField && problem.path.remove_from(&mut prepared.object).is_some() {
                    warnings.push(problem.into_warning(&id, &manifest).note(note));
                }
            }
        }
        let mut volatile = Vec::new();
        if let Some([alternate, _]) = &generated
            && let [Ok(first), Ok(second)] = [&manifest, alternate].map(|it| windlass_merge::prepare(it, &schema))
        {
            volatile = Volatile::between(&first.object, &second.object, &schema);
        }
        Ok(Item { id, manifest, prepared, schema, role, kind, volatile, generated })
    }

    fn check_name(&self, manifest: &Object, role: &Role) -> Result<(), Diagnostic> {
        let id = manifest.id();
        if id.name.is_empty() && *role == Role::Ordinary {
            let error = error_at(manifest, &["metadata", "generateName"], "only a hook may use generateName");
            return Err(error.hint("give it a name, or make it a hook"));
        }
        if matches!(id.name.as_str(), "." | "..") || id.name.contains(['/', '%']) {
            return Err(error_at(
                manifest,
                &["metadata", "name"],
                "a name may not be `.` or `..`, nor hold `/` or `%`",
            ));
        }
        if manifest.at(&NAMESPACE).is_some_and(|name| !name.as_str().is_some_and(marks::is_dns_label)) {
            let text = "metadata.namespace must be a string of lower-case letters, digits and dashes";
            return Err(error_at(manifest, &NAMESPACE, text));
        }
        if self.is_reserved_for_record(&id) {
            return Err(
                error_at(manifest, &["metadata", "name"], "the app's own record has this name").hint("rename it")
            );
        }
        Ok(())
    }

    /// Whether the app's record, lock, key or revisions could have this id.
    fn is_reserved_for_record(&self, id: &ObjectId) -> bool {
        let Some(suffix) = id.name.strip_prefix(&self.app.record_name()) else { return false };
        (suffix.is_empty() || suffix.starts_with('.'))
            && id.namespace == self.app.namespace.as_str()
            && ["ConfigMap", "Secret", "Lease"].contains(&id.kind.as_str())
    }
}

/// An error about a manifest, at the line of one of its fields.
fn error_at(manifest: &Object, field: &[&str], text: &str) -> Diagnostic {
    Diagnostic::error(format!("{}: {text}", manifest.id())).at(FieldPath::of(field).position_in(manifest))
}
