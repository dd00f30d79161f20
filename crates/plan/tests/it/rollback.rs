//! What a rollback restores, which hooks it runs, and what it leaves.

use windlass_plan::{Goal, Options};

use crate::Cluster;
use crate::cluster::changes;

#[test]
fn a_rollback_runs_helms_rollback_hooks_and_counts_as_having_completed_the_others() {
    for (annotation, after_success, after_failure) in [
        ("helm.sh/hook=pre-install,pre-upgrade", "Update a", "Update a"),
        ("helm.sh/hook=post-upgrade", "Update a", "Update a"),
        ("helm.sh/hook=pre-rollback", "Hook x, Update a", "Hook x, Update a"),
        ("helm.sh/hook=pre-upgrade,post-rollback", "Update a, Hook x", "Update a, Hook x"),
        ("hook=PreSync", "Hook x, Update a", "Update a"),
    ] {
        let hook = format!("Job/x {annotation}");
        let release = |value| [hook.as_str(), value, "Service/last"];
        let (first, second) = (release("ConfigMap/a /data/key=1"), release("ConfigMap/a /data/key=2"));
        for (is_completed, want) in [(true, after_success), (false, after_failure)] {
            let mut cluster = Cluster::with(&first);
            let plan = cluster.plan(&second, Goal::Apply, Options::default());
            if is_completed {
                cluster.execute(&plan)
            } else {
                cluster.execute_until(&plan, "last")
            }
            assert_eq!(changes(&cluster.roll_back(1)), want, "{annotation}");
            assert_eq!(changes(&cluster.apply(&first)), "", "{annotation}");
        }
    }
}

#[test]
fn a_rollback_restores_the_hooks_that_are_only_configuration() {
    const ALWAYS: &str = "helm.sh/hook=pre-install,pre-upgrade";
    for (kind, annotations, value_of_second, want) in [
        ("ConfigMap", ALWAYS, 2, "Hook x, Update a"),
        ("ConfigMap", ALWAYS, 1, "Update a"),
        ("ConfigMap", "helm.sh/hook=post-install,post-upgrade", 2, "Update a, Hook x"),
        ("ConfigMap", "helm.sh/hook=pre-install", 2, "Update a"),
        ("ConfigMap", &format!("{ALWAYS} helm.sh/hook-delete-policy=hook-succeeded"), 2, "Update a"),
        ("Widget", ALWAYS, 2, "Update a"),
        ("Widget", &format!("{ALWAYS} helm.sh/hook-delete-policy=hook-failed"), 2, "Hook x, Update a"),
    ] {
        let hook = |value| format!("{kind}/x {annotations} /metadata/labels/value=v{value}");
        let mut cluster = Cluster::with(&[&hook(1), "ConfigMap/a /data/key=1"]);
        cluster.apply(&[&hook(value_of_second), "ConfigMap/a /data/key=2"]);
        assert_eq!(changes(&cluster.roll_back(1)), want, "{kind} {annotations}");
        if want.contains("Hook") {
            assert_eq!(cluster.get("x").label("value"), Some("v1"), "{kind} {annotations}");
        }
    }
}

#[test]
fn a_rollback_hook_is_no_reason_for_a_release() {
    let mut cluster = Cluster::with(&["ConfigMap/a", "Job/migrate hook=PreSync"]);
    let plan = cluster.apply(&["ConfigMap/a", "Job/migrate hook=PreSync", "Job/undo helm.sh/hook=pre-rollback"]);
    assert!(!plan.needs_writing());
}

#[test]
fn a_rollback_releases_what_the_abandoned_revision_only_adopted() {
    for (no_prune, want) in [(false, "Delete made, Release found"), (true, "Release found")] {
        let mut cluster = Cluster::with(&["ConfigMap/a"]);
        cluster.add(crate::objects::object("Secret/found"));
        cluster.apply(&["ConfigMap/a", "Secret/found", "Secret/made"]);
        assert_eq!(changes(&cluster.roll_back_with(1, Options { no_prune, ..Options::default() })), want);
    }
}

#[test]
fn a_rollback_names_what_cannot_go_back_and_restores_the_rest() {
    let frozen = |value| format!("ConfigMap/x /immutable:=true /data/key={value} helm.sh/resource-policy=keep");
    let mut cluster = Cluster::with(&[&frozen(1), "ConfigMap/a /data/key=1", "Secret/moved"]);
    cluster.live.retain(|id, _| id.name != "x");
    cluster.apply(&[&frozen(2), "ConfigMap/a /data/key=2"]);
    cluster.add(crate::objects::object("Secret/moved windlass.dev/primary-resource=shop/other:/Secret:shop/moved"));

    let plan = cluster.roll_back(1);
    assert_eq!(changes(&plan), "Update a");
    let warnings: Vec<_> = plan.warnings.iter().map(|warning| warning.message.as_str()).collect();
    assert_eq!(
        warnings,
        [
            "ConfigMap/x in shop cannot go back, and stays as it is: it would have to be replaced, and it has helm.sh/resource-policy: keep",
            "Secret/moved in shop cannot go back, and stays as it is: it now belongs to another app or tool",
        ]
    );
}

#[test]
fn a_rollback_restores_a_hook_in_place_unless_the_server_rejects_that() {
    for (fields, is_in_place) in [("", true), ("/immutable:=true", false)] {
        let hook = |value| format!("ConfigMap/x helm.sh/hook=pre-install,pre-upgrade /data/key={value} {fields}");
        let mut cluster = Cluster::with(&[hook("a").trim(), "Service/s"]);
        cluster.apply(&[hook("b").trim(), "Service/s"]);
        let before = cluster.get("x").clone();
        assert_eq!(changes(&cluster.roll_back(1)), "Hook x");
        assert_eq!(cluster.get("x").str_at(&["data", "key"]), Some("a"));
        assert_eq!(cluster.get("x").metadata("uid") == before.metadata("uid"), is_in_place, "{fields}");
    }
}

#[test]
fn a_rollback_does_not_stand_for_the_hooks_of_an_install() {
    let release = |settings| ["Job/seed helm.sh/hook=post-install", settings];
    let mut cluster = Cluster::default();
    for settings in ["ConfigMap/a /data/key=1", "ConfigMap/a /data/key=2"] {
        let plan = cluster.plan(&release(settings), Goal::Apply, Options { no_hooks: true, ..Options::default() });
        cluster.execute(&plan);
    }
    cluster.roll_back(1);
    assert_eq!(changes(&cluster.apply(&release("ConfigMap/a /data/key=1"))), "Hook seed");
}
