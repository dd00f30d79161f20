//! The flags by which Flux is locked down for tenants, as far as the project renders Flux itself.

use regex::Regex;
use windlass_manifest::{Diagnostic, Node, Object};

use super::{HELM, OPERATOR};
use crate::pool::Pool;
use crate::{ServiceAccount, nodes};

#[derive(Default)]
pub struct Lockdown {
    kustomize_controller: Flags,
    helm_controller: Flags,
    notification_controller: Flags,
}

#[derive(Default, PartialEq)]
struct Flags {
    default_service_account: Option<String>,
    no_cross_namespace_refs: bool,
    no_remote_bases: bool,
}

impl Lockdown {
    pub fn of(pool: &Pool) -> Self {
        // Any document may hold a copy, so each can only add to what is locked down. The one behind the fewest accounts
        // names the default account.
        let deployments = pool.of_kind("apps", "Deployment");
        let mut all: Vec<_> = deployments.chain(pool.of_kind(OPERATOR, "FluxInstance")).collect();
        all.sort_by_key(|given| given.count_accounts());
        let of_controller =
            |name: &str| all.iter().map(|it| Flags::of(&it.object, name)).fold(Flags::default(), Flags::or);
        Self {
            kustomize_controller: of_controller("kustomize-controller"),
            helm_controller: of_controller("helm-controller"),
            notification_controller: of_controller("notification-controller"),
        }
    }

    fn flags_for(&self, document: &Object) -> &Flags {
        if document.group() == HELM { &self.helm_controller } else { &self.kustomize_controller }
    }

    /// The account that the controller would impersonate for a document whose `serviceAccountName` is `named`.
    pub fn account_of(&self, document: &Object, named: &str) -> Option<ServiceAccount> {
        let name = nodes::given(named).or(self.flags_for(document).default_service_account.clone())?;
        Some(ServiceAccount { namespace: document.namespace().into(), name })
    }

    /// Whether an Alert hears only of the documents in its own namespace.
    pub fn confines_alerts(&self) -> bool {
        self.notification_controller.no_cross_namespace_refs
    }

    pub fn forbids_remote_bases(&self) -> bool {
        self.kustomize_controller.no_remote_bases
    }

    pub fn check_reference(&self, document: &Object, namespace: &str) -> Result<(), Diagnostic> {
        if self.flags_for(document).no_cross_namespace_refs && namespace != document.namespace() {
            let text = format!("Flux is set up with --no-cross-namespace-refs, and this source is in {namespace}");
            return Err(Diagnostic::error(text).hint("give the document a source in its own namespace"));
        }
        Ok(())
    }
}

/// Whether the object is the Deployment of a controller that is locked down in any way.
pub fn locks_down(object: &Object) -> bool {
    object.kind() == "Deployment" && Flags::of(object, object.name()) != Flags::default()
}

/// The FluxInstance that a release of one of Flux's charts amounts to, as far as it locks Flux down.
pub fn instance_of(release: &Object, values: &Node) -> Object {
    let tenancy = nodes::field(values, "multitenancy");
    let cluster = values.at(&["instance", "cluster"]).cloned().unwrap_or_else(|| {
        let account = nodes::field(&tenancy, "defaultServiceAccount");
        nodes::map([("multitenant", nodes::field(&tenancy, "enabled")), ("tenantDefaultServiceAccount", account)])
    });
    let kustomize = values.at(&["instance", "kustomize"]).cloned().unwrap_or_default();
    Object(nodes::map([
        ("apiVersion", format!("{OPERATOR}/v1").into()),
        ("kind", "FluxInstance".into()),
        ("metadata", nodes::map([("name", format!("{}-release", release.name()).into())])),
        ("spec", nodes::map([("cluster", cluster), ("kustomize", kustomize)])),
    ]))
}

impl Flags {
    /// What a Deployment or a FluxInstance says of one controller.
    fn of(object: &Object, controller: &str) -> Self {
        if object.kind() == "Deployment" {
            let containers = object.items_at(&["spec", "template", "spec", "containers"]);
            let arguments = containers.iter().flat_map(|it| it.items_at(&["args"])).filter_map(Node::as_str);
            return Self::of_arguments(&Vec::from_iter(arguments.filter(|_| object.name() == controller)));
        }
        let is_for_it = |patch: &&Node| {
            patch.str_at(&["target", "name"]).is_none_or(|it| Regex::new(it).is_ok_and(|it| it.is_match(controller)))
        };
        let patches = object.items_at(&["spec", "kustomize", "patches"]).iter().filter(is_for_it);
        let words =
            patches.filter_map(|it| it.str_at(&["patch"])).flat_map(|it| it.split(|c: char| " \n\"',[]{}".contains(c)));
        let of_patches = Self::of_arguments(&Vec::from_iter(words.filter(|word| word.starts_with("--"))));
        let cluster = object.at(&["spec", "cluster"]).cloned().unwrap_or_default();
        if cluster.get("multitenant").and_then(Node::as_bool) != Some(true) {
            return of_patches;
        }
        of_patches.or(Self {
            default_service_account: Some(cluster.str_at(&["tenantDefaultServiceAccount"]).unwrap_or("default").into()),
            no_cross_namespace_refs: true,
            no_remote_bases: true,
        })
    }

    fn of_arguments(arguments: &[&str]) -> Self {
        // It gives the value after `=`, or else the argument that follows.
        let last = |flag: &str| {
            let index = arguments.iter().rposition(|it| it.split('=').next() == Some(flag))?;
            Some((arguments[index].split_once('=').map(|(_, value)| value), arguments.get(index + 1).copied()))
        };
        let is_on = |flag| last(flag).is_some_and(|(value, _)| value.is_none_or(|it| it.starts_with(['t', 'T', '1'])));
        let account = last("--default-service-account").and_then(|(value, next)| value.or(next));
        Self {
            default_service_account: account.and_then(nodes::given),
            no_cross_namespace_refs: is_on("--no-cross-namespace-refs"),
            no_remote_bases: is_on("--no-remote-bases"),
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            default_service_account: self.default_service_account.or(other.default_service_account),
            no_cross_namespace_refs: self.no_cross_namespace_refs || other.no_cross_namespace_refs,
            no_remote_bases: self.no_remote_bases || other.no_remote_bases,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_default_account_is_found_however_flux_is_installed() {
        let deployment = |args: &[&str]| {
            let spec = json!({"template": {"spec": {"containers": [{"args": args}]}}});
            Object::from(json!({"kind": "Deployment", "metadata": {"name": "helm-controller"}, "spec": spec}))
        };
        let release = |values| instance_of(&Object::default(), &Object::from(values));
        let patched = |target: &str| {
            let patch = "- op: add\n  path: /a\n  value: '--default-service-account=a'";
            release(json!({"instance": {"kustomize": {"patches": [{"target": {"name": target}, "patch": patch}]}}}))
        };
        for (object, want) in [
            (deployment(&["--default-service-account=a"]), Some("a")),
            (deployment(&["--default-service-account", "a"]), Some("a")),
            (deployment(&["--default-service-account-other=a"]), None),
            (release(json!({"instance": {"cluster": {"multitenant": true}}})), Some("default")),
            (release(json!({"multitenancy": {"enabled": true, "defaultServiceAccount": "a"}})), Some("a")),
            (release(json!({"multitenancy": {"enabled": false, "defaultServiceAccount": "a"}})), None),
            (patched("(kustomize|helm)-controller"), Some("a")),
            (patched("source-controller"), None),
        ] {
            assert_eq!(Flags::of(&object, "helm-controller").default_service_account.as_deref(), want, "{object:?}");
        }
    }
}
