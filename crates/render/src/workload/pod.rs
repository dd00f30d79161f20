//! The pods, and the account that they run as.

use windlass_formats::Written;
use windlass_formats::workload::Init;
use windlass_manifest::{Node, Object};

use super::build::{ToNode, layered, map, merge, or};
use super::{Context, container, storage};

pub fn service_account(context: &Context) -> Option<Object> {
    let account = &context.spec.service_account;
    if account.name.is_some() {
        return None;
    }
    let body = map! {"metadata": map! {"annotations": account.annotations}};
    Some(context.object("v1", "ServiceAccount", context.name, "serviceAccount", body))
}

/// From the request to stop until the kill. The drain counts against it.
pub fn termination_seconds(context: &Context) -> i64 {
    container::drain_seconds(context) + context.spec.shutdown.grace_seconds.as_ref().map_or(30, |grace| grace.0)
}

pub fn template(context: &Context) -> Node {
    let own_pods = map! {"matchLabels": context.selector()};
    // Both are preferences, so that a small cluster still runs every pod. The zone is no second spread constraint
    // because the scheduler would then ignore the first on nodes that have no zone.
    let spread = map! {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": own_pods,
    };
    let other_zone = map! {
        "weight": 100,
        "podAffinityTerm": map! {"topologyKey": "topology.kubernetes.io/zone", "labelSelector": own_pods},
    };
    let mut spec = layered([
        common(context, container::main(context)),
        map! {
            "terminationGracePeriodSeconds": termination_seconds(context),
            "topologySpreadConstraints": [spread],
            "affinity": map! {"podAntiAffinity": map! {"preferredDuringSchedulingIgnoredDuringExecution": [other_zone]}},
        },
    ]);
    if let Some(own) = &context.spec.pod {
        merge(&mut spec, &own.node);
    }
    map! {"metadata": map! {"labels": layered([context.labels(), context.selector()])}, "spec": spec}
}

pub fn for_init(context: &Context, init: &Written<Init>) -> Node {
    let mut spec = common(context, container::for_init(context, init));
    if let Some(own) = &context.spec.pod {
        // A second container would keep the Job from completing.
        let mut shared = own.node.clone();
        shared.remove_at(&["containers"]);
        merge(&mut spec, &shared);
    }
    spec.set_at(&["restartPolicy"], "Never");
    spec
}

fn common(context: &Context, container: Node) -> Node {
    let account = &context.spec.service_account;
    map! {
        "serviceAccountName": or(&account.name, context.name),
        "automountServiceAccountToken": or(&account.mount_token, account.name.is_none().then_some(false)),
        "securityContext": map! {"seccompProfile": map! {"type": "RuntimeDefault"}},
        "dnsPolicy": context.annotations.dns_policy.to_node(),
        "containers": [container],
        "volumes": storage::volumes(context),
    }
}
