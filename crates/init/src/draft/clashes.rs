//! An object can belong to one app only.

use std::collections::HashMap;

use windlass_manifest::{Object, ObjectId};
use windlass_render::kustomize::is_cluster_scoped;

use crate::app::{App, State};
use crate::fields::Fields;

/// Two apps with an object in common are taken for alternatives, and the larger stays.
pub fn settle(apps: &mut [App]) {
    let mut owners: HashMap<ObjectId, Vec<(Option<String>, String)>> = HashMap::new();
    let mut apps: Vec<&mut App> = apps.iter_mut().filter(|app| app.state == State::Active).collect();
    apps.sort_by_key(|app| std::cmp::Reverse(app.objects.len()));
    for app in apps {
        // The current context may be any of the named ones.
        let may_meet = |cluster: &Option<String>| *cluster == app.cluster || cluster.is_none() || app.cluster.is_none();
        let clash = app.objects.iter().find_map(|object| {
            let (_, owner) = owners.get(&identity(app, object)?)?.iter().find(|(cluster, _)| may_meet(cluster))?;
            Some(format!("{owner} has {} too", object.id()))
        });
        if let Some(clash) = clash {
            app.disable(&clash);
            continue;
        }
        for id in app.objects.iter().filter_map(|object| identity(app, object)) {
            owners.entry(id).or_default().push((app.cluster.clone(), app.from.clone()));
        }
    }
}

/// Nothing for what several apps may render.
fn identity(app: &App, object: &Object) -> Option<ObjectId> {
    let mut id = object.id();
    if is_cluster_scoped(object) {
        id.namespace.clear();
    } else if id.namespace.is_empty() {
        id.namespace = app.fields.text("namespace").into();
    }
    (!id.is("", "Namespace") && !id.name.is_empty()).then_some(id)
}
