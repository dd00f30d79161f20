//! Where the steps of the app's own webhooks go, and what a webhook that is down is not asked about.

use serde_json::json;
use windlass_manifest::Object;
use windlass_plan::{Goal, Options, Plan};

use crate::Cluster;
use crate::cluster::changes;

const SERVICE: &str = "Service/svc /spec/selector/app=gate";

/// The configuration `hook`, whose webhook is behind [`SERVICE`] and is asked about `resource`.
fn webhook(policy: &str, resource: &str) -> String {
    let webhooks = json!([{"name": "gate.example.com", "failurePolicy": policy,
        "clientConfig": {"service": {"namespace": "shop", "name": "svc"}},
        "rules": [{"apiGroups": ["*"], "resources": [resource]}]}]);
    format!("ValidatingWebhookConfiguration/hook /webhooks:={webhooks}")
}

fn gate(words: &str) -> String {
    format!("Deployment/gate sync-wave=1 /spec/template/metadata/labels/app=gate {words}")
}

/// A cluster with the webhook, and with one pod behind it that is ready or not.
fn running(webhook: &str, ready_pods: i64) -> Cluster {
    let mut cluster = Cluster::with(&[webhook, SERVICE, &gate("")]);
    cluster
        .get("gate")
        .set_at(&["status"], json!({"observedGeneration": 1, "replicas": 1, "readyReplicas": ready_pods}));
    cluster
}

/// The objects that the plan's exemptions name, each as `RESOURCE/NAME`, apart from the record's.
fn exempt(plan: &Plan) -> Vec<String> {
    let mut names = Vec::new();
    for exemption in &plan.exemptions {
        let exempted = exemption.added_to(&exemption.configuration, "run").to_json();
        let keys = exempted.split("\\\"").filter(|key| key.contains("/shop/") && !key.contains("windlass."));
        names.extend(keys.map(|key| key.split_once('/').unwrap().1.replace("/shop", "")));
    }
    names
}

#[test]
fn a_webhook_is_registered_after_the_pods_that_it_could_keep_out() {
    for (policy, resource, want) in [
        ("Fail", "pods", "Create svc, Create gate, Create hook"),
        ("Fail", "*", "Create svc, Create gate, Create hook"),
        ("Fail", "widgets", "Create svc, Create hook, Create gate"),
        ("Ignore", "pods", "Create svc, Create hook, Create gate"),
    ] {
        let objects = [&webhook(policy, resource), SERVICE, &gate("")];
        let plan = Cluster::default().plan(&objects, Goal::Apply, Options::default());
        assert_eq!(changes(&plan), want, "{policy} {resource}");
        assert_eq!(plan.steps().any(|step| step.pods_first.is_some()), want.ends_with("hook"), "{policy} {resource}");
    }
}

#[test]
fn a_webhook_is_removed_before_its_pods() {
    let plan = running(&webhook("Fail", "*"), 1).plan(&[], Goal::Delete, Options::default());
    assert_eq!(changes(&plan), "Delete hook, Delete gate, Delete svc");
    assert!(plan.exemptions.is_empty());
}

#[test]
fn a_change_or_removal_goes_first_only_if_the_webhook_is_down() {
    let relaxed = webhook("Ignore", "*");
    for (ready_pods, fix, want) in [
        (1, &[relaxed.as_str()][..], "Hook migrate, Update hook"),
        (0, &[relaxed.as_str()], "Update hook, Hook migrate"),
        (1, &[], "Hook migrate, Delete hook"),
        (0, &[], "Delete hook, Hook migrate"),
    ] {
        let gate = gate("");
        let objects = [fix, &[SERVICE, &gate, "Job/migrate hook=PreSync"]].concat();
        let plan = running(&webhook("Fail", "*"), ready_pods).plan(&objects, Goal::Apply, Options::default());
        assert_eq!(changes(&plan), want);
    }
}

#[test]
fn a_rule_that_could_keep_the_release_out_is_pruned_first() {
    let denial = "ValidatingAdmissionPolicy 'rule' with binding 'rule' denied request";
    for (kind, of_pods) in [
        ("ValidatingAdmissionPolicy", denial),
        ("ValidatingAdmissionPolicyBinding", denial),
        ("ResourceQuota", "exceeded quota: rule, requested: pods=1"),
    ] {
        let (rule, fixed) = (format!("{kind}/rule"), gate("/spec/template/spec/hostname=fixed"));
        let mut cluster = Cluster::with(&[&gate("")]);
        cluster.apply(&[&gate("/spec/template/spec/hostname=broken"), &rule]);
        let revert = |cluster: &Cluster| changes(&cluster.plan(&[&fixed], Goal::Apply, Options::default()));
        assert_eq!(revert(&cluster), "Update gate, Delete rule", "{kind}");
        let failure = json!({"type": "ReplicaFailure", "status": "True", "message": of_pods});
        cluster.get("gate").set_at(&["status", "conditions"], json!([failure]));
        assert_eq!(revert(&cluster), "Delete rule, Update gate", "{kind}");
        cluster.get("gate").remove_at(&["status", "conditions"]);
        assert_eq!(changes(&cluster.roll_back(1)), "Delete rule, Update gate", "{kind}");
    }
}

#[test]
fn a_rollback_first_restores_a_rule_that_rejects_its_pods() {
    let rule = |pods| format!("ResourceQuota/rule sync-wave=2 /spec/hard/pods={pods}");
    let mut cluster = Cluster::with(&[&gate(""), &rule("1k")]);
    cluster.apply(&[&gate("/spec/template/spec/hostname=broken"), &rule("1m")]);
    let failure = json!({"type": "ReplicaFailure", "status": "True", "message": "exceeded quota: rule, requested"});
    cluster.get("gate").set_at(&["status", "conditions"], json!([failure]));
    assert_eq!(changes(&cluster.roll_back(1)), "Update rule, Update gate");
}

#[test]
fn only_what_is_on_the_way_to_the_fix_is_exempt() {
    let fix = "/spec/template/spec/hostname=fixed";
    let recreating = &format!("{fix} /spec/strategy/type=Recreate");
    for (resource, ready_pods, words, want) in [
        ("pods", 0, fix, &["pods/gate-"][..]),
        ("configmaps", 0, fix, &["configmaps/early/"]),
        ("configmaps", 0, "", &[]),
        ("pods", 1, fix, &[]),
        ("pods", 1, recreating, &["pods/gate-"]),
        ("configmaps", 1, recreating, &[]),
        ("endpointslices", 0, fix, &["endpointslices/svc-"]),
        ("endpointslices", 1, recreating, &["endpointslices/svc-"]),
        ("endpointslices", 0, "", &[]),
    ] {
        let webhook = webhook("Fail", resource);
        let objects = [&webhook, SERVICE, &gate(words), "ConfigMap/early", "ConfigMap/beside sync-wave=1"];
        let plan = running(&webhook, ready_pods).plan(&objects, Goal::Apply, Options::default());
        assert_eq!(exempt(&plan), want, "{resource} {ready_pods} {words}");
    }
}

#[test]
fn each_webhook_is_exempted_from_its_own_subjects() {
    let entry = |name: &str, resource: &str| {
        json!({"name": name, "clientConfig": {"service": {"namespace": "shop", "name": "svc"}},
            "rules": [{"apiGroups": ["*"], "resources": [resource]}]})
    };
    let webhooks = json!([entry("a.example.com", "pods"), entry("b.example.com", "configmaps")]);
    let both = format!("ValidatingWebhookConfiguration/hook /webhooks:={webhooks}");
    let objects = [&both, SERVICE, &gate("/spec/template/spec/hostname=fixed"), "ConfigMap/early"];
    let plan = running(&both, 0).plan(&objects, Goal::Apply, Options::default());
    assert_eq!(exempt(&plan), ["pods/gate-", "configmaps/early/"]);
}

#[test]
fn the_exemptions_of_killed_runs_do_not_pile_up_and_a_run_ends_only_its_own() {
    let webhook = webhook("Fail", "pods");
    let objects = [&webhook, SERVICE, &gate("/spec/template/spec/hostname=fixed")];
    let plan = running(&webhook, 0).plan(&objects, Goal::Apply, Options::default());
    let exemption = &plan.exemptions[0];
    let live = (0..9).fold(exemption.configuration.clone(), |live, run| exemption.added_to(&live, &run.to_string()));
    let count = |live: &Object| live.items_at(&["webhooks"])[0].items_at(&["matchConditions"]).len();
    assert_eq!((count(&live), count(&exemption.ended_on(&live, "8", true))), (5, 4));
}

#[test]
fn a_configuration_that_has_lost_the_apps_mark_gets_no_exemption() {
    let mut cluster = running(&webhook("Fail", "*"), 0);
    cluster.get("hook").remove_at(&["metadata", "annotations"]);
    assert!(
        cluster.plan(&[SERVICE, &gate("/spec/replicas:=2")], Goal::Apply, Options::default()).exemptions.is_empty()
    );
}
