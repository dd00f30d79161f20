//! When hooks run, and which of them a resumed run repeats.

use windlass_plan::{Goal, Options};

use crate::Cluster;
use crate::cluster::changes;
use crate::objects::{manifests, object};

#[test]
fn hooks_run_for_new_manifests_and_not_for_drift() {
    let manifests = |settings| {
        [
            "Job/smoke hook=PostSync hook-delete-policy=HookSucceeded",
            settings,
            "Job/seed hook=Sync sync-wave=1",
            "Job/migrate hook=PreSync",
            "Job/backup hook=PreSync sync-wave=-1",
            "Job/alarm hook=SyncFail",
            "Job/never hook=Skip",
        ]
    };
    let first = manifests("ConfigMap/settings /data/key=1");
    let mut cluster = Cluster::default();
    assert_eq!(changes(&cluster.apply(&first)), "Hook backup, Hook migrate, Create settings, Hook seed, Hook smoke");

    cluster.get("settings").set_at(&["data", "key"], "drifted");
    assert_eq!(changes(&cluster.apply(&first)), "Update settings");

    let upgrade = cluster.apply(&manifests("ConfigMap/settings /data/key=2"));
    assert_eq!(changes(&upgrade), "Hook backup, Hook migrate, Update settings, Hook seed, Hook smoke");
    let on_failure: Vec<_> =
        upgrade.on_failure.iter().flat_map(|wave| wave.steps()).map(|step| &step.id.name).collect();
    assert_eq!(on_failure, ["alarm"]);
}

#[test]
fn helms_events_tell_install_upgrade_and_delete_apart() {
    for (event, want) in [
        ("pre-install", ["Hook x, Create a", "Update a", "Delete a"]),
        ("post-install", ["Create a, Hook x", "Update a", "Delete a"]),
        ("pre-upgrade", ["Create a", "Hook x, Update a", "Delete a"]),
        ("post-upgrade", ["Create a", "Update a, Hook x", "Delete a"]),
        ("pre-install,post-install", ["Hook x, Create a, Hook x", "Update a", "Delete a"]),
        ("pre-delete", ["Create a", "Update a", "Hook x, Delete a"]),
        ("post-delete", ["Create a", "Update a", "Delete a, Hook x"]),
        ("test", ["Create a", "Update a", "Delete a"]),
    ] {
        let hook = format!("Job/x helm.sh/hook={event} helm.sh/hook-delete-policy=hook-succeeded");
        let mut cluster = Cluster::default();
        let install = cluster.apply(&[&hook, "ConfigMap/a /data/key=1"]);
        let upgrade = cluster.apply(&[&hook, "ConfigMap/a /data/key=2"]);
        let delete = cluster.plan(&[], Goal::Delete, Options::default());
        assert_eq!([install, upgrade, delete].each_ref().map(changes), want, "{event}");
    }
}

#[test]
fn a_resumed_run_repeats_no_hook_that_has_succeeded() {
    let objects =
        ["Job/backup hook=PreSync sync-wave=-1", "Job/migrate hook=PreSync", "ConfigMap/a", "Job/smoke hook=PostSync"];
    for (killed_before, want) in [
        ("backup", "Hook backup, Hook migrate, Create a, Hook smoke"),
        ("migrate", "Hook migrate, Create a, Hook smoke"),
        ("a", "Create a, Hook smoke"),
        ("smoke", "Hook smoke"),
    ] {
        let mut cluster = Cluster::default();
        let plan = cluster.plan(&objects, Goal::Apply, Options::default());
        cluster.execute_until(&plan, killed_before);
        assert_eq!(changes(&cluster.apply(&objects)), want, "killed before {killed_before}");
    }
}

#[test]
fn hooks_that_were_skipped_are_still_due() {
    let objects = |settings| {
        [
            "Job/migrate hook=PreSync",
            "Job/seed helm.sh/hook=post-install",
            "Job/warm helm.sh/hook=post-upgrade",
            settings,
        ]
    };
    let mut cluster = Cluster::default();
    let first = objects("ConfigMap/a /data/key=1");
    let without_hooks = cluster.plan(&first, Goal::Apply, Options { no_hooks: true, ..Options::default() });
    assert_eq!(changes(&without_hooks), "Create a");
    cluster.execute(&without_hooks);
    assert_eq!(changes(&cluster.apply(&first)), "Hook migrate, Hook seed");
    assert_eq!(changes(&cluster.apply(&objects("ConfigMap/a /data/key=2"))), "Hook migrate, Update a, Hook warm");
}

#[test]
fn going_back_runs_the_hooks_again_once_those_of_another_revision_have_begun() {
    for (phase, killed_before, want) in
        [("PreSync", "x", ""), ("PreSync", "a", "Hook x"), ("PostSync", "x", "Update a")]
    {
        let hook = |value| format!("ConfigMap/x hook={phase} /data/key={value}");
        let mut cluster = Cluster::with(&[&hook(1), "ConfigMap/a /data/key=1"]);
        let plan = cluster.plan(&[&hook(2), "ConfigMap/a /data/key=2"], Goal::Apply, Options::default());
        cluster.execute_until(&plan, killed_before);
        assert_eq!(changes(&cluster.apply(&[&hook(1), "ConfigMap/a /data/key=1"])), want, "{phase} {killed_before}");
    }
}

#[test]
fn a_hook_that_has_left_the_manifests_is_pruned_if_it_is_a_job_and_released_otherwise() {
    let mut cluster = Cluster::with(&["Job/migrate-1 hook=PreSync", "Secret/key hook=PreSync", "ConfigMap/a"]);
    let plan = cluster.apply(&["Job/migrate-2 hook=PreSync", "ConfigMap/a"]);
    assert_eq!(changes(&plan), "Hook migrate-2, Delete migrate-1, Release key");
}

#[test]
fn a_hook_is_made_anew_unless_that_would_lose_something() {
    for (hook, is_made_anew) in [
        ("Job/x hook=PreSync", true),
        ("ConfigMap/x hook=PreSync", true),
        ("ConfigMap/x hook=PreSync helm.sh/resource-policy=keep", false),
        ("Job/x hook=PreSync hook-delete-policy=HookFailed", true),
        ("Widget/x hook=PreSync", true),
        ("Widget/x hook=PreSync hook-delete-policy=HookFailed", false),
        ("Widget/x helm.sh/hook=pre-install,pre-upgrade helm.sh/hook-delete-policy=hook-failed", false),
        ("Widget/x hook=PreSync hook-delete-policy=HookFailed,BeforeHookCreation", true),
        ("PersistentVolumeClaim/x hook=PreSync", false),
        ("Namespace/x hook=PreSync hook-delete-policy=BeforeHookCreation,HookSucceeded", false),
        ("CustomResourceDefinition/x hook=PreSync hook-delete-policy=BeforeHookCreation,HookSucceeded", false),
    ] {
        let mut cluster = Cluster::with(&[hook, "ConfigMap/a /data/key=1"]);
        let before = cluster.get("x").clone();
        cluster.apply(&[hook, "ConfigMap/a /data/key=2"]);
        assert_eq!(cluster.get("x").metadata("uid") != before.metadata("uid"), is_made_anew, "{hook}");
    }
}

#[test]
fn a_failure_of_another_step_deletes_no_hook_that_the_app_may_need() {
    const HELM: &str = "helm.sh/hook=pre-install,pre-upgrade helm.sh/hook-delete-policy";
    const ARGO: &str = "hook=PreSync hook-delete-policy";
    for (hook, owns_claim, is_deleted) in [
        (format!("Job/x {HELM}=hook-failed"), false, false),
        (format!("Secret/x {HELM}=hook-failed"), false, false),
        (format!("Secret/x {HELM}=hook-failed,before-hook-creation"), false, false),
        (format!("Secret/x {HELM}=hook-failed,hook-succeeded"), false, false),
        (format!("Widget/x {ARGO}=HookFailed"), false, true),
        (format!("Widget/x {ARGO}=HookFailed"), true, false),
        (format!("Widget/x {ARGO}=HookFailed,BeforeHookCreation"), true, false),
        (format!("PersistentVolumeClaim/x {ARGO}=HookFailed"), false, false),
    ] {
        let mut cluster = Cluster::with(&[&hook, "ConfigMap/a /data/key=1"]);
        if owns_claim {
            cluster.add_owned("PersistentVolumeClaim/data", &["x"]);
        }
        let plan = cluster.plan(&[&hook, "ConfigMap/a /data/key=2"], Goal::Apply, Options::default());
        assert_eq!(plan.steps().any(|step| step.is_deleted_after(false)), is_deleted, "{hook} {owns_claim}");
    }
}

#[test]
fn a_delete_policy_takes_a_claim_only_if_that_was_made_as_scratch_space() {
    let fleeting = "PersistentVolumeClaim/x hook=PreSync hook-delete-policy=HookSucceeded";
    let mut cluster = Cluster::with(&["PersistentVolumeClaim/x", "ConfigMap/a /data/key=1"]);
    for settings in ["ConfigMap/a /data/key=2", "ConfigMap/a /data/key=3"] {
        cluster.apply(&[fleeting, settings]);
        assert_eq!(cluster.names(), ["a", "x"]);
    }

    let mut cluster = Cluster::default();
    let plan = cluster.plan(&[fleeting, "ConfigMap/a"], Goal::Apply, Options::default());
    cluster.execute_until(&plan, "a");
    cluster.apply(&[fleeting, "ConfigMap/a"]);
    assert_eq!(cluster.names(), ["a"]);
}

#[test]
fn a_hook_with_a_random_value_is_never_absent() {
    let render = |settings| {
        let secret = |password| format!("Secret/x hook=PreSync /data/password={password}");
        let mut rendered = manifests(&[&secret("b25l"), settings]);
        rendered.alternates.insert(0, object(&secret("dHdv")));
        rendered
    };
    let mut cluster = Cluster::default();
    let uids = ["ConfigMap/a /data/key=1", "ConfigMap/a /data/key=2"].map(|settings| {
        let (plan, _) = cluster.try_plan(&render(settings), Goal::Apply, Options::default());
        cluster.execute(&plan);
        assert!(changes(&plan).starts_with("Hook x"));
        cluster.get("x").metadata("uid").map(String::from)
    });
    assert_eq!(uids[0], uids[1]);
}

#[test]
fn a_run_looks_again_after_the_hooks_that_other_objects_follow() {
    for (hook, looks_again) in [
        ("Job/x hook=PreSync", true),
        ("Secret/x hook=PreSync", false),
        ("Job/x hook=Sync sync-wave=-1", true),
        ("Job/x hook=Sync", false),
        ("Job/x hook=PostSync", false),
    ] {
        let plan = Cluster::default().plan(&[hook, "ConfigMap/a"], Goal::Apply, Options::default());
        assert_eq!(plan.looks_again(), looks_again, "{hook}");
    }
}
