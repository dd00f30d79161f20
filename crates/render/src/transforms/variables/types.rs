//! Lets the schemas that a render knows decide the types of what variables have given. The planner does the same with
//! those of the cluster.

use windlass_manifest::Object;
use windlass_merge::Schema;

/// Goes by the schema of a built-in kind or of one of our documents. Of any other kind, it knows the metadata.
pub(crate) fn fit_to_kind(object: &mut Object) {
    if !object.has_open_types() {
        return;
    }
    if let Some(document) = windlass_formats::type_of(object) {
        return object.fit_open_types(&document);
    }
    // The fields that a Rollout shares with a Deployment have the same types.
    let schema = match object.is("argoproj.io", "Rollout") {
        true => Schema::builtin("apps/v1", "Deployment"),
        false => Schema::builtin(object.api_version(), object.kind()),
    };
    object.fit_open_types(&schema.or_any_object());
}

/// Goes by the CRDs among `objects`.
pub(crate) fn fit_to_definitions(objects: &mut [Object]) {
    let is_definition = |object: &&Object| object.is("apiextensions.k8s.io", "CustomResourceDefinition");
    let definitions: Vec<_> = objects.iter().filter(is_definition).cloned().collect();
    for object in objects {
        let defines_it = |crd: &&Object| {
            crd.str_at(&["spec", "group"]) == Some(object.group())
                && crd.str_at(&["spec", "names", "kind"]) == Some(object.kind())
        };
        if let Some(crd) = definitions.iter().find(defines_it)
            && object.has_open_types()
            && let Some(schema) = Schema::from_crd(crd, object.version())
        {
            object.fit_open_types(&schema);
        }
    }
}
