//! Tells the sources what they may know of the app and its cluster.

use std::collections::BTreeSet;

use windlass_engine::{Connection, Deployed};
use windlass_manifest::{GroupKind, Object, api_version};
use windlass_plan::{KindInfo, defined_by};
use windlass_render::{Destination, Past};

use crate::Location;

/// Describes where a render goes. `coming` are objects that will be there by then, of which the CRDs count.
pub(super) fn describe(
    Location { cluster, app }: &Location,
    connection: Connection,
    kube_version: Option<String>,
    deployed: &Deployed,
    coming: &[&Object],
) -> Destination {
    let mut api_versions = BTreeSet::new();
    for (kind, info) in &cluster.catalog().kinds {
        add_api_versions(&mut api_versions, kind, info);
    }
    for object in coming {
        if let Some(kind) = defined_by(object) {
            add_api_versions(&mut api_versions, &kind, &KindInfo::from_crd(object));
        }
    }
    let Connection { kubeconfig, context, as_user, as_groups, .. } = connection;
    let for_charts = windlass_render::Cluster {
        kube_version: kube_version.unwrap_or_default(),
        api_versions: api_versions.into_iter().collect(),
        is_upgrade: deployed.is_installed,
        kubeconfig,
        context,
        as_user,
        as_groups,
    };
    Destination {
        app: Some(app.name.clone()),
        namespace: Some(app.namespace.clone()),
        cluster: Some(for_charts),
        past: Past::of(&deployed.objects),
        ..Destination::default()
    }
}

fn add_api_versions(all: &mut BTreeSet<String>, kind: &GroupKind, info: &KindInfo) {
    for version in &info.versions {
        let api_version = api_version(&kind.group, version);
        all.insert(format!("{api_version}/{}", kind.kind));
        all.insert(api_version);
    }
}
