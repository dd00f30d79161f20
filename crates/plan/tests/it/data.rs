//! The data that Kubernetes would delete in consequence of a step.

use windlass_plan::{App, Goal, Options, Plan, Request, Write};

use crate::Cluster;
use crate::cluster::{changes, document};
use crate::objects::{manifests, object};

const STAYS: &str = "Service/stays";
const WHEN_DELETED: &str = "/spec/persistentVolumeClaimRetentionPolicy/whenDeleted=Delete";
const WHEN_SCALED: &str = "/spec/persistentVolumeClaimRetentionPolicy/whenScaled=Delete";

fn plain() -> Options {
    Options::default()
}

fn with_data() -> Options {
    Options { prune_data: true, ..plain() }
}

/// A StatefulSet with the claim template `data`.
fn set(name: &str, words: &str) -> String {
    format!(r#"StatefulSet/{name} /spec/volumeClaimTemplates:=[{{"metadata":{{"name":"data"}}}}] {words}"#)
}

/// Describes the step of the object `name` as its action, and the names of what it takes along.
#[track_caller]
fn fate(plan: &Plan, name: &str) -> String {
    let document = document(plan);
    let step = document.steps.iter().chain(&document.unchanged).find(|step| step.id.name == name).unwrap();
    let along: String = step.takes_along.iter().map(|id| format!(" {}", id.name)).collect();
    format!("{:?}{along}", step.action)
}

fn notes(plan: &Plan) -> String {
    let document = document(plan);
    document.steps.iter().chain(&document.unchanged).flat_map(|step| step.notes.clone()).collect::<Vec<_>>().join("; ")
}

fn unties_claims(plan: &Plan) -> bool {
    plan.steps().flat_map(|step| &step.writes).any(|write| matches!(write, Write::UntieClaims))
}

/// Objects, each with the names of its owners.
type Family<'a> = &'a [(&'a str, &'a [&'a str])];

fn cluster_with(objects: &[&str], family: Family) -> Cluster {
    let mut cluster = Cluster::with(objects);
    for (text, owners) in family {
        cluster.add_owned(text, owners);
    }
    cluster
}

#[test]
fn an_owner_of_data_goes_only_when_asked() {
    const CLAIM: &str = "PersistentVolumeClaim/c";
    let scratch = r#"Pod/p /spec/volumes:=[{"name":"tmp","ephemeral":{}}]"#;
    let mounted = r#"Pod/p /spec/volumes:=[{"name":"tmp","persistentVolumeClaim":{}}]"#;
    let cases: [(&str, Family, &str, &str); 11] = [
        ("Widget/x", &[(CLAIM, &["x"])], "Release", "Delete c"),
        ("ConfigMap/x", &[(CLAIM, &["x"])], "Release", "Delete c"),
        ("Widget/x", &[("Widget/w", &["x"]), ("StatefulSet/s", &["w"]), (CLAIM, &["s"])], "Release", "Delete c"),
        ("Widget/x", &[(CLAIM, &["x", "stays"])], "Release", "Delete c"),
        ("Widget/x", &[(CLAIM, &["stays"])], "Delete", "Delete"),
        ("Widget/x", &[("PersistentVolumeClaim/c helm.sh/resource-policy=keep", &["x"])], "Release", "Release"),
        ("Tenant/x", &[("PersistentVolumeClaim/c ns=far", &["x"])], "Release", "Delete c"),
        ("Tenant/x", &[("Tenant/t", &["x"]), ("Namespace/n", &["t"])], "Release", "Delete n"),
        ("Job/x", &[(scratch, &["x"]), ("PersistentVolumeClaim/p-tmp", &["p"])], "Delete", "Delete"),
        ("Job/x", &[(mounted, &["x"]), ("PersistentVolumeClaim/p-tmp", &["p"])], "Release", "Delete p-tmp"),
        ("Widget/x", &[("PersistentVolumeClaim/c /metadata/deletionTimestamp=now", &["x"])], "Delete", "Delete"),
    ];
    for (owner, family, unasked, asked) in cases {
        let cluster = cluster_with(&[owner, STAYS], family);
        assert_eq!(fate(&cluster.plan(&[STAYS], Goal::Apply, plain()), "x"), unasked, "{owner} {family:?}");
        assert_eq!(fate(&cluster.plan(&[], Goal::Delete, plain()), "x"), unasked, "{owner} {family:?}");
        assert_eq!(fate(&cluster.plan(&[STAYS], Goal::Apply, with_data()), "x"), asked, "{owner} {family:?}");
    }
}

#[test]
fn a_circle_of_owners_is_followed_once() {
    let family: Family = &[("Widget/a", &[]), ("Widget/b", &["a", "x"]), ("Widget/a", &["b"])];
    let mut cluster = cluster_with(&["Widget/x", STAYS], family);
    cluster.add_owned("PersistentVolumeClaim/c", &["a"]);
    assert_eq!(changes(&cluster.apply(&[STAYS])), "Release x");
}

#[test]
fn what_may_own_data_stays_while_that_cannot_be_told() {
    let deleting = set("x", WHEN_DELETED);
    let retaining = set("x", "");
    for (owner, unlistable, pruned, deleted) in [
        ("Widget/x", "PersistentVolumeClaim", "Unchanged", "Release"),
        ("Widget/x", "ReplicaSet", "Unchanged", "Release"),
        ("Tenant/x", "Namespace", "Unchanged", "Release"),
        (&deleting, "PersistentVolumeClaim", "Unchanged", "Release"),
        (&retaining, "PersistentVolumeClaim", "Delete", "Delete"),
        ("Deployment/x", "PersistentVolumeClaim", "Delete", "Delete"),
    ] {
        let mut cluster = cluster_with(&[owner, STAYS], &[("ReplicaSet/r", &[]), ("PersistentVolumeClaim/c", &["r"])]);
        cluster.unlistable = vec![unlistable];
        let plan = cluster.plan(&[STAYS], Goal::Apply, plain());
        assert_eq!(fate(&plan, "x"), pruned, "{owner}");
        assert_eq!(notes(&plan).contains("could not be listed"), owner != "Deployment/x", "{owner}");
        assert_eq!(fate(&cluster.plan(&[], Goal::Delete, plain()), "x"), deleted, "{owner}");
        assert_eq!(fate(&cluster.plan(&[STAYS], Goal::Apply, with_data()), "x"), "Delete", "{owner}");
    }
}

#[test]
fn a_namespace_or_crd_names_what_goes_with_it() {
    let family: Family = &[
        ("PersistentVolumeClaim/inside ns=other", &[]),
        ("Widget/theirs ns=far", &[]),
        ("PersistentVolumeClaim/its-claim ns=far", &["theirs"]),
    ];
    let cluster = cluster_with(&["Namespace/other", "CustomResourceDefinition/widgets", "Widget/ours"], family);
    let plan = cluster.plan(&[], Goal::Delete, with_data());
    assert_eq!(fate(&plan, "other"), "Delete inside");
    assert_eq!(fate(&plan, "widgets"), "Delete its-claim theirs");
    assert!(notes(&plan).contains("deleted with it: PersistentVolumeClaim/inside in other"));
}

#[test]
fn the_claims_of_a_stateful_set_go_only_when_asked() {
    let (tied, loose): (&[&str], &[&str]) = (&["db"], &[]);
    for (policy, owners, goal, options, want, unties) in [
        (WHEN_DELETED, tied, Goal::Apply, plain(), "Delete", true),
        (WHEN_DELETED, tied, Goal::Delete, plain(), "Delete", true),
        (WHEN_DELETED, loose, Goal::Apply, plain(), "Delete", true),
        // A run was killed after it had changed the policy.
        ("", tied, Goal::Apply, plain(), "Delete", true),
        ("", loose, Goal::Apply, plain(), "Delete", false),
        (WHEN_DELETED, tied, Goal::Apply, with_data(), "Delete data-db-0 data-db-12", false),
        ("", loose, Goal::Apply, with_data(), "Delete", false),
        ("", loose, Goal::Delete, with_data(), "Delete data-db-0 data-db-12", false),
    ] {
        let family: Family =
            &[("PersistentVolumeClaim/data-db-0", owners), ("PersistentVolumeClaim/data-db-12", owners)];
        let mut cluster = cluster_with(&[&set("db", policy), STAYS], family);
        for namesake in ["data-db-replica-0", "data-db-1-0", "data-db-01", "data-db-", "logs-db-0", "data-db-0 ns=far"]
        {
            cluster.add(object(&format!("PersistentVolumeClaim/{namesake}")));
        }
        let plan = cluster.plan(&[STAYS], goal, options);
        assert_eq!((fate(&plan, "db").as_str(), unties_claims(&plan)), (want, unties), "{policy} {owners:?} {goal:?}");
    }
}

#[test]
fn even_when_asked_a_claim_stays_that_is_protected_or_shared() {
    let other_set = r#"StatefulSet/a /spec/volumeClaimTemplates:=[{"metadata":{"name":"data-db"}}]"#;
    let families: [Family; 3] = [
        &[("PersistentVolumeClaim/data-db-a-0 helm.sh/resource-policy=keep", &["db-a"])],
        &[("Widget/operator", &[]), ("PersistentVolumeClaim/data-db-a-0", &["operator"])],
        &[(other_set, &[]), ("PersistentVolumeClaim/data-db-a-0", &[])],
    ];
    for family in families {
        let plan = cluster_with(&[&set("db-a", WHEN_DELETED)], family).plan(&[], Goal::Delete, with_data());
        assert_eq!(fate(&plan, "db-a"), "Delete", "{family:?}");
        assert!(unties_claims(&plan), "{family:?}");
        assert_eq!(notes(&plan), "its claims stay: PersistentVolumeClaim/data-db-a-0");
    }
}

#[test]
fn a_saved_plan_does_not_cover_a_further_claim() {
    let mut cluster = cluster_with(&[&set("db", WHEN_DELETED), STAYS], &[("PersistentVolumeClaim/data-db-0", &["db"])]);
    let plan = |cluster: &Cluster| document(&cluster.plan(&[STAYS], Goal::Apply, with_data()));
    let saved = plan(&cluster);
    cluster.add_owned("PersistentVolumeClaim/data-db-1", &["db"]);
    let objections = saved.objections_to(&plan(&cluster));
    assert!(objections[0].message.contains("would now delete PersistentVolumeClaim/data-db-1"));
    assert_eq!(plan(&cluster).objections_to(&saved), []);
}

#[test]
fn a_saved_plan_finishes_a_deletion_that_was_cut_short() {
    let mut cluster = Cluster::with(&[&set("db", WHEN_DELETED), STAYS]);
    let saved = document(&cluster.plan(&[STAYS], Goal::Apply, plain()));
    let live = cluster.get("db");
    live.set_at(&["spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted"], "Retain");
    live.set_at(&["metadata", "deletionTimestamp"], "now");
    live.set_at(&["metadata", "finalizers"], serde_json::json!(["foregroundDeletion"]));
    let current = cluster.plan(&[STAYS], Goal::Apply, plain());
    assert_eq!(changes(&current), "Delete db");
    assert_eq!(saved.objections_to(&document(&current)), []);
}

#[test]
fn a_replacement_or_a_hook_does_not_destroy_what_it_owns() {
    let owned: Family = &[("PersistentVolumeClaim/c", &["x"])];
    let cluster = cluster_with(&["ConfigMap/x /immutable:=true /data/a=1"], owned);
    let changed = ["ConfigMap/x /immutable:=true /data/a=2"];
    let refusals = cluster.refusals(&changed, Options { replace_immutable: true, ..plain() });
    assert!(refusals[0].contains("destroys its data: PersistentVolumeClaim/c"), "{refusals:?}");
    let asked = cluster.plan(&changed, Goal::Apply, Options { replace_immutable: true, ..with_data() });
    assert_eq!(fate(&asked, "x"), "Replace c");

    let cluster = cluster_with(&["Widget/x hook=PreSync", STAYS], owned);
    let next = ["Widget/x hook=PreSync", STAYS, "Service/new"];
    assert!(notes(&cluster.plan(&next, Goal::Apply, plain())).contains("updated in place"));
    assert_eq!(fate(&cluster.plan(&next, Goal::Apply, with_data()), "x"), "Hook c");
}

#[test]
fn the_owner_of_an_object_that_stays_is_released() {
    let cases: [(Family, &str); 4] = [
        (&[("Secret/s", &["x"])], "Release"),
        (&[("Widget/between", &["x"]), ("Secret/s", &["between"])], "Release"),
        (&[("Secret/s", &["x", "stays"])], "Delete"),
        (&[("Secret/other", &["x"])], "Delete"),
    ];
    for (family, want) in cases {
        let cluster = cluster_with(&["Widget/x", STAYS], family);
        assert_eq!(fate(&cluster.plan(&["Secret/s", STAYS], Goal::Apply, with_data()), "x"), want, "{family:?}");
    }
}

#[test]
fn what_is_left_running_keeps_what_its_pods_need() {
    let pod = r#"Pod/p /spec/serviceAccountName=account /spec/volumes:=[{"secret":{"secretName":"password"}}]"#;
    let objects = ["Widget/db", "Secret/password", "Secret/other", "ServiceAccount/account"];
    let cluster = cluster_with(&objects, &[("PersistentVolumeClaim/c", &["db"]), (pod, &["db"])]);
    let plan = cluster.plan(&[], Goal::Delete, plain());
    assert_eq!(changes(&plan), "Release password, Release account, Release db, Delete other");
    assert!(!changes(&cluster.plan(&[], Goal::Delete, with_data())).contains("Release"));
}

/// A cluster with a StatefulSet `db` of three pods and their claims.
fn three_pods(policy: &str) -> Cluster {
    let mut cluster = Cluster::with(&[&set("db", &format!("/spec/replicas:=3 {policy}"))]);
    for ordinal in 0..3 {
        cluster.add(object(&format!("PersistentVolumeClaim/data-db-{ordinal}")));
    }
    cluster
}

#[test]
fn a_scale_down_names_the_claims_that_it_deletes() {
    for (before, after, want) in [
        (WHEN_SCALED, format!("/spec/replicas:=1 {WHEN_SCALED}"), "Update data-db-1 data-db-2"),
        (WHEN_SCALED, WHEN_SCALED.into(), "Update data-db-1 data-db-2"),
        (WHEN_SCALED, format!("/spec/replicas:=3 /spec/ordinals/start:=1 {WHEN_SCALED}"), "Update data-db-0"),
        (WHEN_SCALED, format!("/spec/replicas:=4 {WHEN_SCALED}"), "Update"),
        ("", format!("/spec/replicas:=2 {WHEN_SCALED}"), "Update data-db-2"),
        (WHEN_SCALED, "/spec/replicas:=2".into(), "Update"),
    ] {
        let mut cluster = three_pods(before);
        for unlistable in [vec![], vec!["PersistentVolumeClaim"]] {
            cluster.unlistable = unlistable;
            assert_eq!(fate(&cluster.plan(&[&set("db", &after)], Goal::Apply, plain()), "db"), want, "{after}");
        }
    }
}

#[test]
fn a_plan_that_nobody_sees_keeps_the_count_and_a_later_one_scales() {
    let mut cluster = three_pods(WHEN_SCALED);
    let smaller = set("db", &format!("/spec/replicas:=1 /spec/serviceName=db {WHEN_SCALED}"));
    let unreviewed = |cluster: &Cluster| {
        let request = Request::new(App::new("app", "shop").unwrap(), Goal::Apply, plain());
        cluster.try_request(&manifests(&[&smaller]), Request { is_unreviewed: true, ..request }).0
    };
    let plan = unreviewed(&cluster);
    assert_eq!(fate(&plan, "db"), "Update");
    cluster.execute(&plan);
    assert_eq!(cluster.get("db").i64_at(&["spec", "replicas"]), Some(3));

    let next = unreviewed(&cluster);
    assert!(!next.has_changes());
    assert!(notes(&next).starts_with("it keeps its 3 replicas"));
    assert_eq!(fate(&cluster.plan(&[&smaller], Goal::Apply, plain()), "db"), "Update data-db-1 data-db-2");
}
