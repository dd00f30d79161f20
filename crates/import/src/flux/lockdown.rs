//! The flags by which Flux is locked down for tenants, as far as the project renders Flux itself.

use windlass_manifest::{Diagnostic, Node, Object};

use super::{HELM, OPERATOR};
use crate::pool::Pool;
use crate::{ServiceAccount, nodes};

#[derive(Default)]
pub struct Lockdown {
    kustomize_controller: Flags,
    helm_controller: Flags,
}

#[derive(Clone, Default)]
struct Flags {
    default_service_account: Option<String>,
    no_cross_namespace_refs: bool,
    no_remote_bases: bool,
}

impl Lockdown {
    pub fn of(pool: &Pool) -> Self {
        let of_operator = pool.of_kind(OPERATOR, "FluxInstance").find_map(|it| Flags::of_instance(&it.object));
        let of_controller = |name: &str| {
            let deployment = pool.of_kind("apps", "Deployment").find(|it| it.object.name() == name);
            deployment.map(|it| Flags::of_deployment(&it.object)).or(of_operator.clone()).unwrap_or_default()
        };
        Self {
            kustomize_controller: of_controller("kustomize-controller"),
            helm_controller: of_controller("helm-controller"),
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

impl Flags {
    fn of_deployment(deployment: &Object) -> Self {
        let containers = deployment.items_at(&["spec", "template", "spec", "containers"]);
        let arguments: Vec<_> =
            containers.iter().flat_map(|it| it.items_at(&["args"])).filter_map(Node::as_str).collect();
        let value = |flag: &str| {
            let rest = arguments.iter().rev().find_map(|argument| argument.strip_prefix(flag))?;
            if rest.is_empty() { Some("true") } else { rest.strip_prefix('=') }
        };
        Self {
            default_service_account: value("--default-service-account").and_then(nodes::given),
            no_cross_namespace_refs: value("--no-cross-namespace-refs") == Some("true"),
            no_remote_bases: value("--no-remote-bases") == Some("true"),
        }
    }

    fn of_instance(instance: &Object) -> Option<Self> {
        let cluster = instance.at(&["spec", "cluster"])?;
        cluster.get("multitenant")?.as_bool()?.then(|| Self {
            default_service_account: Some(cluster.str_at(&["tenantDefaultServiceAccount"]).unwrap_or("default").into()),
            no_cross_namespace_refs: true,
            no_remote_bases: true,
        })
    }
}
