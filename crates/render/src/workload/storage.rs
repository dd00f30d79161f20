//! What is mounted into the pods: configuration, Secrets and claims.

use windlass_formats::Written;
use windlass_formats::project::Storage;
use windlass_formats::workload::{Claim, Controller};
use windlass_manifest::{Node, Object};

use super::Context;
use super::build::{ToNode, map, or};

pub(super) fn claims_on<'a>(storage: Storage, context: &Context<'a>) -> &'a [Written<Claim>] {
    match storage {
        Storage::Efs => &context.spec.efs,
        Storage::Fsx => &context.spec.fsx,
    }
}

/// EFS ignores the size, and FSx for Lustre has none smaller.
fn default_size(storage: Storage) -> &'static str {
    match storage {
        Storage::Efs => "5Gi",
        Storage::Fsx => "1200Gi",
    }
}

pub const CONFIG_VOLUME: &str = "config-files";
pub const CONFIG_PATH: &str = "/etc/config";

pub fn secret_volume(index: usize) -> String {
    format!("secret-{index}")
}

/// The claims that each pod of a StatefulSet has for itself.
fn own_claims<'a>(context: &Context<'a>) -> &'a [Written<Claim>] {
    if context.controller() == Controller::StatefulSet { &context.spec.claims } else { &[] }
}

/// The claims that all pods mount, but for those that the target does not support.
fn shared_claims<'a>(context: &Context<'a>) -> Vec<(&'a Written<Claim>, Option<Storage>)> {
    let plain = if own_claims(context).is_empty() { &context.spec.claims[..] } else { &[] };
    let plain = plain.iter().map(|claim| (claim, None));
    let supported = Storage::ALL.into_iter().filter(|storage| context.storage.contains(storage));
    plain.chain(supported.flat_map(|it| claims_on(it, context).iter().map(move |claim| (claim, Some(it))))).collect()
}

pub fn objects(context: &Context) -> Vec<Object> {
    let config = (context.spec.config.iter())
        .map(|config| context.object("v1", "ConfigMap", context.name, "config", map! {"data": config.files}));
    let claims = shared_claims(context).into_iter().map(|(claim, storage)| {
        let body = map! {"spec": claim_spec(claim, storage)};
        let object = context.object("v1", "PersistentVolumeClaim", &context.suffixed(&claim.name), "claims", body);
        Object(object.because_of(claim))
    });
    config.chain(claims).collect()
}

/// Without labels, since nothing in a StatefulSet's claim templates can change.
pub fn claim_templates(context: &Context) -> Vec<Node> {
    let template =
        |claim: &Written<Claim>| map! {"metadata": map! {"name": claim.name}, "spec": claim_spec(claim, None)};
    own_claims(context).iter().map(|claim| template(claim).because_of(claim)).collect()
}

fn claim_spec(claim: &Claim, storage: Option<Storage>) -> Node {
    let size = claim.size.as_ref().map(|size| size.0.because_of(size));
    // A volume that was made by hand has no class, and an absent class would mean the default one.
    let class = match claim.volume_name {
        Some(_) => Some(String::new()),
        None => storage.map(|storage| format!("{}-sc", storage.name())),
    };
    map! {
        "accessModes": [or(&claim.access_mode, if storage.is_some() { "ReadWriteMany" } else { "ReadWriteOnce" })],
        "storageClassName": or(&claim.storage_class, class),
        "volumeName": claim.volume_name,
        "resources": map! {"requests": map! {"storage": or(&size, storage.map(default_size))}},
    }
}

pub fn volumes(context: &Context) -> Vec<Node> {
    let spec = context.spec;
    let config = spec.config.iter().map(|_| map! {"name": CONFIG_VOLUME, "configMap": map! {"name": context.name}});
    let secrets = spec.secrets.iter().enumerate().map(|(index, secret)| {
        map! {"name": secret_volume(index), "secret": map! {"secretName": secret.name}}.because_of(secret)
    });
    let claims = shared_claims(context).into_iter().map(|(claim, _)| {
        let source = map! {"claimName": context.suffixed(&claim.name)};
        map! {"name": claim.name, "persistentVolumeClaim": source}.because_of(claim)
    });
    config.chain(secrets).chain(claims).collect()
}

pub fn mounts(context: &Context, with_own_claims: bool) -> Vec<Node> {
    let spec = context.spec;
    let config = spec.config.iter().map(|config| {
        map! {"name": CONFIG_VOLUME, "mountPath": or(&config.mount_path, CONFIG_PATH), "readOnly": true}
            .because_of(config)
    });
    let secrets = spec.secrets.iter().enumerate().map(|(index, secret)| {
        map! {"name": secret_volume(index), "mountPath": secret.mount_path, "readOnly": true}.because_of(secret)
    });
    let own = if with_own_claims { own_claims(context) } else { &[] };
    let claims = own.iter().chain(shared_claims(context).into_iter().map(|(claim, _)| claim)).map(|claim| {
        map! {"name": claim.name, "mountPath": claim.mount_path, "subPath": claim.sub_path, "readOnly": claim.read_only}
            .because_of(claim)
    });
    config.chain(secrets).chain(claims).collect()
}
