//! What the planner refuses by itself, and when an immutable change becomes a replacement.

use windlass_plan::{Goal, Options};

use crate::Cluster;
use crate::cluster::changes;
use crate::objects::object;

#[track_caller]
fn assert_one_refusal(refusals: &[String], phrases: &[&str]) {
    let [refusal] = refusals else { panic!("expected one refusal with {phrases:?}, found {refusals:#?}") };
    for phrase in phrases {
        assert!(refusal.contains(phrase), "expected {phrase:?} in {refusal:?}");
    }
}

#[test]
fn bad_manifests_are_refused_at_their_line() {
    let cases: [(&[&str], &[&str]); 11] = [
        (&["ConfigMap/x /kind=ConfgMap"], &["app.yaml:3", "unknown kind `ConfgMap`", "did you mean `ConfigMap`"]),
        (&["Deployment/x /apiVersion=extensions/v1beta1"], &["app.yaml:3", "`apiVersion: apps/v1`"]),
        (&["Deployment/x /apiVersion=apps/v1beta1"], &["app.yaml:3", "does not serve", "versions: v1"]),
        (&["ConfigMap/good ns=shop /data/key=2"], &["app.yaml:3", "defined twice", "app.yaml:1"]),
        (&["ConfigMap/x ns=other"], &["app.yaml:3", "the namespace other does not exist"]),
        (&["ConfigMap/x ns=Other"], &["app.yaml:3", "metadata.namespace must be"]),
        (&["ConfigMap/windlass.app"], &["app.yaml:3", "the app's own record has this name"]),
        (&["Job/ /metadata/generateName=x-"], &["app.yaml:3", "only a hook may use generateName"]),
        (
            &[
                r#"Service/a /spec/type=NodePort /spec/ports:=[{"port":80,"nodePort":31999}]"#,
                r#"Service/b /spec/type=NodePort /spec/ports:=[{"port":80,"nodePort":31999}]"#,
            ],
            &["app.yaml:5", "node port 31999"],
        ),
        (
            &["CustomResourceDefinition/widgets", "Widget/x /spec/sise=small"],
            &["app.yaml:5", "spec.sise: unknown field"],
        ),
        (
            &["CustomResourceDefinition/widgets", "Widget/x /spec/size=medium"],
            &["app.yaml:5", "spec.size: must be one of"],
        ),
    ];
    for (bad, phrases) in cases {
        let objects = [&["ConfigMap/good /data/key=1"], bad].concat();
        assert_one_refusal(&Cluster::default().refusals(&objects, Options::default()), phrases);
    }
}

#[test]
fn manifests_that_would_prune_the_whole_app_are_refused() {
    let cluster = Cluster::with(&["ConfigMap/a"]);
    for objects in [&[][..], &["ConfigMap/only hook=PreDelete"], &["ConfigMap/a hook=Skip"]] {
        assert_one_refusal(&cluster.refusals(objects, Options::default()), &["no object to apply"]);
    }
}

#[test]
fn a_hook_may_not_have_the_name_of_a_stranger() {
    for kind in ["ConfigMap", "PersistentVolumeClaim"] {
        let mut cluster = Cluster::default();
        cluster.add(object(&format!("{kind}/theirs")));
        let hook = format!("{kind}/theirs hook=PreSync hook-delete-policy=BeforeHookCreation,HookSucceeded");
        assert_one_refusal(&cluster.refusals(&[&hook, "Service/a"], Options::default()), &["not ours"]);
    }
}

#[test]
fn an_immutable_change_is_a_replacement_only_when_asked_for() {
    let plain = Options::default();
    let replacing = Options { replace_immutable: true, ..plain };
    for (annotations, options, refusal) in [
        ("", plain, Some("--replace-immutable")),
        ("", replacing, None),
        ("sync-options=Force=true", plain, None),
        ("kustomize.toolkit.fluxcd.io/force=enabled", plain, None),
        ("sync-options=Force=true helm.sh/resource-policy=keep", plain, Some("resource-policy: keep")),
        ("sync-options=Prune=false", replacing, Some("Prune=false")),
    ] {
        let frozen = |value| format!("ConfigMap/x /immutable:=true /data/key={value} {annotations}");
        let cluster = Cluster::with(&[&frozen(1)]);
        match refusal {
            Some(phrase) => assert_one_refusal(&cluster.refusals(&[&frozen(2)], options), &[phrase]),
            None => assert_eq!(changes(&cluster.plan(&[&frozen(2)], Goal::Apply, options)), "Replace x"),
        }
    }
}

#[test]
fn an_object_beyond_the_usual_limit_of_etcd_shows_that_it_has_been_raised() {
    let of_size = |kib: usize| format!("Widget/x /spec/size={}", "x".repeat(kib << 10));
    let mut cluster = Cluster::default();
    assert_one_refusal(&cluster.refusals(&[&of_size(1700)], Options::default()), &["app.yaml:1", "limit is 1536 KiB"]);
    cluster.add(object(&of_size(1600)));
    assert_eq!(cluster.refusals(&[&of_size(1700)], Options::default()), [""; 0]);
    assert_one_refusal(&cluster.refusals(&[&of_size(2100)], Options::default()), &["limit is 2048 KiB"]);
}
