//! Which live objects an app adopts, and which it takes only with `--take-over`.

use windlass_plan::{App, Goal, Options};

use crate::Cluster;
use crate::cluster::changes;
use crate::objects::object;

fn with_foreign(objects: &[&str]) -> Cluster {
    let mut cluster = Cluster::default();
    for text in objects {
        cluster.add(object(text));
    }
    cluster
}

#[test]
fn an_object_of_another_app_or_controller_moves_only_with_take_over() {
    for (live, owner) in [
        ("ConfigMap/x windlass.dev/primary-resource=shop/other:/ConfigMap:shop/x", "the app other in shop"),
        ("ConfigMap/x tracking-id=shop:/ConfigMap:shop/x", "Argo CD's application shop"),
        ("ConfigMap/x /metadata/labels/kustomize.toolkit.fluxcd.io~1name=apps", "Flux's Kustomization apps"),
    ] {
        let mut cluster = with_foreign(&[live]);
        let refusals = cluster.refusals(&["ConfigMap/x"], Options::default());
        let [refusal] = refusals.as_slice() else { panic!("{live}: {refusals:?}") };
        assert!(refusal.contains(&format!("belongs to {owner}")) && refusal.contains("--take-over"), "{refusal}");

        let plan = cluster.plan(&["ConfigMap/x"], Goal::Apply, Options { take_over: true, ..Options::default() });
        assert_eq!(changes(&plan), "Adopt x", "{live}");
        cluster.execute(&plan);
        assert_eq!(App::marked_on(cluster.get("x")), Some(plan.app), "{live}");
    }
}

#[test]
fn an_unmarked_object_is_adopted_and_so_is_a_copy_of_a_marked_one() {
    for live in [
        "ConfigMap/x",
        "ConfigMap/x tracking-id=shop:/ConfigMap:shop/original",
        "ConfigMap/x windlass.dev/primary-resource=shop/other:/ConfigMap:shop/original",
        "ConfigMap/x /metadata/labels/windlass.dev~1app=other",
    ] {
        assert_eq!(changes(&with_foreign(&[live]).apply(&["ConfigMap/x"])), "Adopt x", "{live}");
    }
}

#[test]
fn a_first_revision_that_only_adopts_runs_no_hook() {
    for (manifest, want) in
        [("ConfigMap/x /data/key=1", "Adopt x"), ("ConfigMap/x /data/key=2", "Hook migrate, Adopt x")]
    {
        let mut cluster = with_foreign(&["ConfigMap/x /data/key=1"]);
        assert_eq!(changes(&cluster.apply(&[manifest, "Job/migrate hook=PreSync"])), want);
    }
}

#[test]
fn forget_takes_the_marks_off_and_runs_no_hook() {
    let mut cluster = Cluster::with(&["ConfigMap/a", "Service/b", "Job/farewell hook=PreDelete"]);
    let plan = cluster.plan(&[], Goal::Forget, Options::default());
    assert_eq!(changes(&plan), "Release b, Release a");
    cluster.execute(&plan);
    assert_eq!(cluster.names(), ["a", "b"]);
    assert!(cluster.live.values().all(|live| App::marked_on(live).is_none()));
}
