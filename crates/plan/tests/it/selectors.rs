//! Which Services are found to select no pod, and what is said of them.

use windlass_manifest::Diagnostic;
use windlass_plan::{App, Desired, Goal, Manifests, Options, Request, Schemas, UnmatchedService, unmatched_services};

use crate::Cluster;
use crate::objects::{catalog, manifests, object};

const WEB: &str =
    r#"Deployment/web /spec/template/spec/containers:=[] /spec/template/metadata/labels:={"app":"web","tier":"front"}"#;

/// A Service whose selector is written as `key=value,key=value`.
fn service(selector: &str) -> String {
    let fields: Vec<_> =
        selector.split(',').map(|term| format!("/spec/selector/{}", term.replace('/', "~1"))).collect();
    format!("Service/door {}", fields.join(" "))
}

fn unmatched_on(cluster: &Cluster, manifests: &Manifests) -> Vec<UnmatchedService> {
    let request = Request::new(App::new("app", "shop").unwrap(), Goal::Apply, Options::default());
    let desired = Desired::new(manifests, &request.app, &catalog(), &Schemas::new());
    let (plan, _) = cluster.try_plan(manifests, Goal::Apply, Options::default());
    unmatched_services(&request, &desired, &plan)
}

fn warning(objects: &[&str]) -> Option<Diagnostic> {
    unmatched_on(&Cluster::default(), &manifests(objects)).pop().map(|service| service.warning)
}

#[test]
fn a_service_whose_pods_may_come_is_left_alone() {
    let hook = "Job/seed hook=PreSync /spec/template/spec/containers:=[]";
    let idle = format!("{WEB} /spec/replicas:=0");
    let rollout =
        format!("{} /spec/strategy/canary/canaryMetadata/labels/track=new", WEB.replace("Deployment", "Rollout"));
    for (selector, other) in [
        ("app=web", WEB),
        ("app=web", &idle),
        ("app=web,tier=front,pod-template-hash=abc", WEB),
        ("app=web,db.example.com/role=leader", WEB),
        ("statefulset.kubernetes.io/pod-name=web-0", WEB),
        ("windlass.dev/canary=web", WEB),
        ("job-name=seed", hook),
        ("app=web,track=new", &rollout),
        ("app=store", "Widget/db /spec/podMetadata/labels/app=store"),
        ("instance=db-main", "Widget/db"),
        ("example.com/set=main", "Widget/db"),
    ] {
        assert_eq!(warning(&[&service(selector), other]), None, "{selector} {other}");
    }
    assert_eq!(warning(&["Service/door"]), None);
    assert_eq!(warning(&["Service/door /spec/selector:={}"]), None);
    assert_eq!(warning(&[&format!("{} /spec/type=ExternalName", service("app=web"))]), None);
}

#[test]
fn the_pods_of_an_earlier_app_count() {
    let mut manifests = manifests(&[&service("app=web")]);
    assert_eq!(unmatched_on(&Cluster::default(), &manifests)[0].label_selector, "app=web");
    manifests.expected.push(object(&format!("{WEB} ns=shop")));
    assert!(unmatched_on(&Cluster::default(), &manifests).is_empty());
}

#[test]
fn a_warning_shows_the_near_miss() {
    let elsewhere = format!("{WEB} ns=other");
    let all_labels = "the pods of Deployment/web have app=web, tier=front (app.yaml:3)";
    for (selector, other, want) in [
        ("app=wbe", WEB, "the pods of Deployment/web have app=web (app.yaml:3)"),
        ("app=web,tier=back", WEB, "the pods of Deployment/web have tier=front (app.yaml:3)"),
        ("app=web,version=v2", WEB, all_labels),
        ("role=leader", WEB, all_labels),
        ("app=web,role=frontend", WEB, all_labels),
        ("statefulset.kubernetes.io/pod-name=db-0", WEB, all_labels),
        ("app=web-canary", WEB, "the pods of Deployment/web have app=web (app.yaml:3)"),
        ("app=web", &elsewhere, "the pods of Deployment/web in other match, but are in another namespace"),
        ("app=web", "Widget/db", "all is well if the operator of Widget/db creates such pods"),
    ] {
        let warning = warning(&[&service(selector), other]).unwrap();
        assert_eq!(warning.notes, [want], "{selector}");
        assert_eq!(warning.position.unwrap().to_string(), "app.yaml:1");
    }
}

#[test]
fn a_misspelling_is_not_put_down_to_an_operator() {
    let warning = warning(&[&service("app=web,tier=frnt"), WEB, "Widget/web"]).unwrap();
    assert_eq!(warning.notes, ["the pods of Deployment/web have tier=front (app.yaml:3)"]);
}

#[test]
fn a_role_that_the_template_fixes_is_compared_like_any_label() {
    let worker = format!("{WEB} /spec/template/metadata/labels/role=worker");
    assert!(warning(&[&service("app=web,role=wroker"), &worker]).is_some());
}

#[test]
fn pods_that_the_plan_replaces_do_not_count() {
    let door = service("tier=front");
    let cluster = Cluster::with(&[&door, WEB]);
    let unmatched = unmatched_on(&cluster, &manifests(&[&door, &WEB.replace("front", "edge")])).remove(0);
    assert!(unmatched.loses_pods());
    assert!(!unmatched.keeps(&object("Widget/pod /metadata/labels/app=web /metadata/labels/tier=front")));
    assert!(unmatched.keeps(&object("Widget/pod /metadata/labels/app=other /metadata/labels/tier=front")));
}

#[test]
fn secret_values_are_masked() {
    let mut manifests = manifests(&[&service("app=abc,hunter2-key=x"), WEB]);
    manifests.secret_values.extend(["abc", "hunter2-key", "front"].map(String::from));
    let warning = unmatched_on(&Cluster::default(), &manifests).remove(0).warning;
    assert!(warning.message.ends_with("none has app=***, ***=x"), "{}", warning.message);
    assert_eq!(warning.notes, ["the pods of Deployment/web have app=web, tier=*** (app.yaml:3)"]);
}
