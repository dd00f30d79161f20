//! What is deleted or released when it leaves the manifests, and when the app is deleted.

use windlass_plan::{Goal, Options};

use crate::Cluster;
use crate::cluster::changes;

#[test]
fn only_what_is_owned_and_unprotected_is_deleted() {
    let plain = Options::default();
    let with_data = Options { prune_data: true, ..plain };
    let cases: [(&str, Goal, Options, &str); 14] = [
        ("ConfigMap/x", Goal::Apply, plain, "Delete"),
        ("ConfigMap/x", Goal::Apply, Options { no_prune: true, ..plain }, ""),
        ("ConfigMap/x sync-options=Prune=false", Goal::Apply, with_data, "Release"),
        ("ConfigMap/x sync-options=Prune=false", Goal::Delete, plain, "Delete"),
        ("ConfigMap/x sync-options=Delete=false", Goal::Delete, with_data, "Release"),
        ("ConfigMap/x sync-options=Prune=confirm", Goal::Apply, plain, ""),
        ("ConfigMap/x sync-options=Prune=confirm", Goal::Apply, Options { confirm_prune: true, ..plain }, "Delete"),
        ("PersistentVolumeClaim/x", Goal::Delete, plain, "Release"),
        ("PersistentVolumeClaim/x", Goal::Apply, with_data, "Delete"),
        ("Namespace/shop", Goal::Delete, with_data, "Release"),
        ("Job/x hook=PreSync", Goal::Apply, plain, "Delete"),
        ("Secret/x hook=PreSync", Goal::Apply, with_data, "Release"),
        ("Secret/x hook=PreSync", Goal::Delete, plain, "Delete"),
        ("Job/x hook=PreSync", Goal::Delete, plain, "Delete"),
    ];
    for (leaving, goal, options, want) in cases {
        let staying: &[&str] = if goal == Goal::Apply { &["Service/stays"] } else { &[] };
        let plan = Cluster::with(&[leaving, "Service/stays"]).plan(staying, goal, options);
        let actions: String =
            plan.steps().filter(|step| step.id.name != "stays").map(|step| format!("{:?}", step.action)).collect();
        assert_eq!(actions, want, "{leaving} {goal:?}");
    }
}

#[test]
fn ownership_takes_both_the_inventory_and_the_mark() {
    let damages: [fn(&mut Cluster); 3] = [
        |cluster| cluster.record.inventory.retain(|id, _| id.name != "x"),
        |cluster| drop(cluster.get("x").remove_at(&["metadata", "annotations"])),
        |cluster| {
            cluster
                .get("x")
                .set_at(&["metadata", "annotations", "windlass.dev/primary-resource"], "shop/app:/ConfigMap:shop/y")
        },
    ];
    for damage in damages {
        let mut cluster = Cluster::with(&["ConfigMap/x", "Service/stays"]);
        damage(&mut cluster);
        let plan = cluster.plan(&["Service/stays"], Goal::Apply, Options::default());
        assert!(!plan.has_changes());
        assert_eq!(plan.record_update.record().inventory.len(), 1);
    }
}

#[test]
fn an_applied_app_needs_no_write() {
    let objects = ["Namespace/shop", "ConfigMap/a", "Deployment/web", "Job/migrate hook=PreSync"];
    assert!(!Cluster::with(&objects).plan(&objects, Goal::Apply, Options::default()).needs_writing());
}

#[test]
fn even_when_asked_a_namespace_or_crd_does_not_take_a_survivor_with_it() {
    let mut cluster = Cluster::with(&[
        "Namespace/shop",
        "Namespace/other",
        "CustomResourceDefinition/widgets",
        "Widget/kept ns=other sync-options=Delete=false",
    ]);
    let plan = cluster.plan(&[], Goal::Delete, Options { prune_data: true, ..Options::default() });
    assert_eq!(changes(&plan), "Release kept, Release widgets, Release shop, Release other");
    cluster.execute(&plan);
    assert_eq!(cluster.live.len(), 4);
}
