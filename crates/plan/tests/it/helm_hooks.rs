//! The rules that Helm's hooks have of their own: their order, their deletion, their namesakes, and failed installs.

use windlass_plan::{Goal, Options, Plan};

use crate::Cluster;
use crate::cluster::changes;
use crate::objects::{manifests, object};

const INSTALL: &str = "helm.sh/hook=pre-install";
const POLICY: &str = "helm.sh/hook-delete-policy";

fn plan<S: AsRef<str>>(cluster: &Cluster, objects: &[S]) -> Plan {
    cluster.plan(&objects.iter().map(S::as_ref).collect::<Vec<_>>(), Goal::Apply, Options::default())
}

/// Names the steps. A `|` stands where the run waits, and a `+` between steps that are written side by side.
fn turns(plan: &Plan) -> String {
    let mut waves = Vec::new();
    for wave in &plan.waves {
        let batches = wave.batches.iter().map(|batch| {
            batch.iter().map(|step| format!("{}/{}", step.id.kind, step.id.name)).collect::<Vec<_>>().join("+")
        });
        waves.push(batches.collect::<Vec<_>>().join(" "));
    }
    waves.join(" | ")
}

#[test]
fn hooks_go_one_at_a_time_by_weight_then_name_then_kind() {
    for (hooks, want) in [
        (&["Job/b", "Job/a"][..], "Job/a | Job/b"),
        (&["Secret/c", "Job/b", "Role/a", "Secret/d"], "Role/a Job/b | Secret/c Secret/d"),
        (&["Widget/x", "Job/x", "Role/x", "ServiceAccount/x"], "ServiceAccount/x Role/x Job/x | Widget/x"),
        (&["Job/a helm.sh/hook-weight=10", "Job/b helm.sh/hook-weight=+9"], "Job/b | Job/a"),
        (&["Job/a helm.sh/hook-weight=1", "Job/b helm.sh/hook-weight=2.5"], "Job/b | Job/a"),
        (&["Job/b hook=PreSync", "Job/a hook=PreSync"], "Job/a+Job/b"),
        (&["Job/a hook=PreSync", "Job/b", "Secret/c hook=PreSync"], "Secret/c Job/b | Job/a"),
        (&["Job/a /spec/template/spec/serviceAccountName=b", "ServiceAccount/b"], "ServiceAccount/b Job/a"),
    ] {
        let hooks: Vec<_> = hooks.iter().map(|hook| format!("{hook} {INSTALL}")).collect();
        assert_eq!(turns(&plan(&Cluster::default(), &hooks)), want);
    }
}

#[test]
fn a_hook_needs_the_one_before_it() {
    let plan = plan(&Cluster::default(), &[format!("Secret/b {INSTALL}"), format!("Secret/a {INSTALL}")]);
    let needs: Vec<Vec<_>> = plan.steps().map(|step| step.needs.iter().map(|id| id.name.as_str()).collect()).collect();
    assert_eq!(needs, [vec![], vec!["a"]]);
}

#[test]
fn a_policy_says_when_a_hook_goes() {
    // The columns: after its phase, after a run that succeeds, after another's failure, and after its own.
    for (kind, policy, want) in [
        ("Job", "before-hook-creation", [false, false, false, false]),
        ("Job", "Hook-Succeeded", [true, false, false, false]),
        ("Job", "HOOK-FAILED", [false, false, false, true]),
        ("Secret", "hook-failed,hook-succeeded", [true, false, false, false]),
        ("Job", "HookSucceeded,HookFailed", [false, true, true, true]),
        ("CustomResourceDefinition", "hook-succeeded,hook-failed", [false, false, false, false]),
    ] {
        let plan = plan(&Cluster::default(), &[format!("{kind}/x {INSTALL} {POLICY}={policy}")]);
        let hook = plan.steps().next().unwrap();
        let of_run = [true, false].map(|success| hook.is_deleted_after(success));
        let fates = [hook.goes_after_phase, of_run[0], of_run[1], hook.is_deleted_after_own_failure()];
        assert_eq!(fates, want, "{kind} {policy}");
    }
}

#[test]
fn what_went_after_its_phase_does_not_come_back_when_the_run_is_resumed() {
    let account = format!("ServiceAccount/a {INSTALL} {POLICY}=hook-succeeded");
    let objects = [&account, &format!("Job/b {INSTALL}"), "ConfigMap/c"];
    for (killed_before, want) in [("b", "Hook a, Hook b, Create c"), ("c", "Create c")] {
        let mut cluster = Cluster::default();
        cluster.execute_until(&plan(&cluster, &objects), killed_before);
        cluster.live.retain(|id, _| id.name != "a");
        assert_eq!(changes(&cluster.apply(&objects)), want);
        assert_eq!(cluster.names(), ["c", "b"]);
    }
}

#[test]
fn an_object_outlasts_the_hook_that_has_its_name() {
    let events = ["pre-install", "pre-install,pre-upgrade,pre-rollback", "post-install,post-upgrade,post-rollback"];
    let policies = ["before-hook-creation", "hook-succeeded", "HookSucceeded"];
    for kind in ["ConfigMap", "PersistentVolumeClaim", "Job"] {
        for (event, policy) in events.iter().flat_map(|event| policies.map(|policy| (event, policy))) {
            let case = format!("{kind} {event} {policy}");
            let hook = format!("{kind}/x helm.sh/hook={event} {POLICY}={policy} /metadata/labels/is=hook");
            let lasting = |value| format!("{kind}/x /metadata/labels/is={value}");
            let mut cluster = Cluster::with(&[&hook, &lasting("first")]);
            let installed = cluster.get("x").clone();
            assert_eq!((installed.label("is"), installed.annotation("helm.sh/hook")), (Some("first"), None), "{case}");

            cluster.apply(&[&hook, &lasting("second")]);
            assert_eq!(cluster.get("x").label("is"), Some("second"), "{case}");
            cluster.roll_back(1);
            assert_eq!(cluster.get("x").label("is"), Some("first"), "{case}");
            assert_eq!(changes(&cluster.apply(&[&hook, &lasting("first")])), "", "{case}");
            assert!(kind == "Job" || cluster.get("x").metadata("uid") == installed.metadata("uid"), "{case}");
        }
    }
}

#[test]
fn a_borrowed_secret_keeps_its_values_when_the_run_is_killed() {
    let render = |release: &str| {
        let lasting = |password| format!("Secret/a /data/password={password} /data/user=bWU=");
        let hook = format!(
            "Secret/a helm.sh/hook=pre-upgrade {POLICY}=hook-succeeded /data/password=aG9vaw== /data/more=eA=="
        );
        let job = format!("Job/b helm.sh/hook=pre-upgrade /metadata/labels/release={release}");
        let mut rendered = manifests(&[&lasting(release), &hook, &job]);
        rendered.alternates.insert(0, object(&lasting("dHdv")));
        rendered
    };
    let mut cluster = Cluster::default();
    let plan = |cluster: &Cluster, release| cluster.try_plan(&render(release), Goal::Apply, Options::default()).0;
    cluster.execute(&plan(&cluster, "b25l"));
    let data = |cluster: &mut Cluster| cluster.get("a").get("data").unwrap().to_json();

    cluster.execute_until(&plan(&cluster, "bmV3"), "b");
    assert_eq!(data(&mut cluster), r#"{"more":"eA==","password":"b25l","user":"bWU="}"#);
    cluster.execute(&plan(&cluster, "bmV3"));
    assert_eq!(data(&mut cluster), r#"{"password":"b25l","user":"bWU="}"#);
}

#[test]
fn a_deletion_removes_the_namesake_of_its_hook_unless_that_is_to_stay() {
    for (event, lasting, want, left) in [
        ("pre-delete", "", "Hook x, Delete x", 0),
        ("post-delete", "", "Delete x, Hook x", 0),
        ("pre-delete,post-delete", "", "Hook x, Delete x, Hook x", 0),
        ("pre-delete,post-delete", "helm.sh/resource-policy=keep", "Release x", 1),
    ] {
        let hook = format!("Secret/x helm.sh/hook={event} {POLICY}=hook-succeeded");
        let mut cluster = Cluster::with(&[&hook, &format!("Secret/x {lasting}")]);
        let deletion = cluster.plan(&[], Goal::Delete, Options::default());
        cluster.execute(&deletion);
        assert_eq!((changes(&deletion).as_str(), cluster.live.len()), (want, left), "{event} {lasting}");
    }
}

#[test]
fn a_hook_that_a_killed_run_has_left_is_not_pruned_once_it_is_an_ordinary_object() {
    let mut cluster = Cluster::default();
    let first = [&format!("Secret/a {INSTALL} {POLICY}=hook-succeeded"), &format!("Job/b {INSTALL}"), "Service/c"];
    cluster.execute_until(&plan(&cluster, &first), "b");
    assert_eq!(changes(&cluster.apply(&["Secret/a", "Service/c"])), "Update a, Create c");
}

#[test]
fn a_rollback_restores_an_install_hook_that_has_become_an_ordinary_object() {
    let mut cluster = Cluster::with(&[&format!("ConfigMap/x {INSTALL} /data/key=1"), "Service/s"]);
    cluster.apply(&["ConfigMap/x /data/key=2", "Service/s"]);
    assert_eq!(changes(&cluster.roll_back(1)), "Hook x");
    assert_eq!(cluster.get("x").str_at(&["data", "key"]), Some("1"));
}

/// A chart with hooks of an install and of an upgrade. `version` is in a Job's name, a hook's data and an object.
fn chart(version: u8) -> Vec<String> {
    vec![
        format!("Secret/key {INSTALL} /metadata/labels/version=v{version}"),
        format!("Job/prepare-{version} {INSTALL}"),
        "Job/migrate helm.sh/hook=pre-upgrade".into(),
        format!("ConfigMap/first /data/key={version}"),
        "Service/second".into(),
        format!("ConfigMap/script helm.sh/hook=post-install /data/key={version}"),
        "Job/seed helm.sh/hook=post-install".into(),
        "Job/welcome helm.sh/hook=post-install".into(),
    ]
}

#[test]
fn a_failed_install_is_resumed_as_an_install_and_corrected_by_an_upgrade() {
    const LAST: &str = "Hook script, Hook seed, Hook welcome";
    for (killed_before, resumed, corrected) in [
        (
            "prepare-1",
            format!("Hook prepare-1, Create first, Create second, {LAST}"),
            format!("Hook key, Hook prepare-2, Create first, Create second, {LAST}"),
        ),
        (
            "second",
            format!("Create second, {LAST}"),
            format!("Hook migrate, Update first, Create second, {LAST}, Delete prepare-1"),
        ),
        (
            "welcome",
            "Hook welcome".into(),
            "Hook migrate, Update first, Hook script, Hook welcome, Delete prepare-1".into(),
        ),
    ] {
        // A record of the last release does not say that its install has written objects.
        for is_noted in [true, false] {
            let mut cluster = Cluster::default();
            cluster.execute_until(&plan(&cluster, &chart(1)), killed_before);
            assert_eq!(cluster.record.is_installed(), killed_before != "prepare-1");
            if !is_noted {
                cluster.record.unfinished_install = None;
            }
            assert_eq!(changes(&plan(&cluster, &chart(1))), resumed);
            let correction = plan(&cluster, &chart(2));
            assert_eq!(changes(&correction), corrected);
            cluster.execute(&correction);
            assert_eq!(changes(&plan(&cluster, &chart(2))), "");
            assert_eq!(cluster.record.unfinished_install, None);
        }
    }
}

#[test]
fn install_hooks_are_owed_through_any_number_of_failures() {
    let mut cluster = Cluster::default();
    cluster.execute_until(&plan(&cluster, &chart(1)), "second");
    cluster.execute_until(&plan(&cluster, &chart(2)), "welcome");
    cluster.execute(&cluster.plan(&["Service/second"], Goal::Apply, Options { no_hooks: true, ..Options::default() }));
    let hooks =
        |plan: Plan| changes(&plan).split(", ").filter_map(|it| it.strip_prefix("Hook ")).collect::<Vec<_>>().join(" ");
    let jobs: Vec<_> =
        chart(3).into_iter().filter(|object| !object.contains("/key ") && !object.contains("script")).collect();
    assert_eq!(hooks(plan(&cluster, &jobs)), "migrate welcome");
}

#[test]
fn a_generated_name_does_not_hide_which_install_hook_has_succeeded() {
    let chart = |version: u8| {
        let generated = |prefix| format!("Job/ /metadata/generateName={prefix} helm.sh/hook=post-install");
        let last = "Job/last helm.sh/hook=post-install".to_string();
        [
            generated("seed-"),
            last,
            generated("seed-users-") + " helm.sh/hook-weight=1",
            format!("ConfigMap/a /data/key={version}"),
        ]
    };
    let mut cluster = Cluster::default();
    cluster.execute_until(&plan(&cluster, &chart(1)), "last");
    let correction = changes(&plan(&cluster, &chart(2)));
    assert!(correction.starts_with("Update a, Hook last, Hook seed-users-"), "{correction}");
}
