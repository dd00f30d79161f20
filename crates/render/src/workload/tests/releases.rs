//! What depends on earlier releases.

use windlass_manifest::Object;

use super::{assert_fields, document, expand, find, try_expand};
use crate::options::{Destination, Options, Past};

/// Checks on the way that the release renders the same once it is itself the past.
#[track_caller]
fn release(spec: &str, last: &[Object]) -> Vec<Object> {
    let after = |last: &[Object]| {
        let destination =
            Destination { namespace: Some("prod".into()), past: Past::of(last), ..Destination::default() };
        try_expand(document("", spec), &Options { destination, ..Options::default() }).unwrap().objects
    };
    let objects = after(last);
    assert_eq!(after(&objects), objects, "{spec} does not converge");
    objects
}

fn moved_to(namespace: &str, mut objects: Vec<Object>) -> Vec<Object> {
    for object in &mut objects {
        object.set_at(&["metadata", "namespace"], namespace);
    }
    objects
}

#[test]
fn only_the_release_that_leaves_canaries_waits_for_a_promotion() {
    for (controller, address) in [("argo", "Rollout spec strategy canary steps"), ("windlass", "Canary spec steps")] {
        let base = format!("controller: {controller}; loadBalancers: [{{type: alb}}]");
        let mix_in = |extra: &str, last: &[Object]| {
            release(&format!("{base}; strategy: rollingUpdateWithCanaryMixIn; {extra}"), last)
        };
        let canary = release(&format!("{base}; strategy: canary"), &[]);
        let changeover = mix_in("image: a:2", &canary);
        for (objects, want) in [
            (&changeover, "[{pause: {}}]"),
            (&mix_in("image: a:3", &changeover), "null"),
            (&mix_in("", &[]), "null"),
            (&mix_in("", &release(&base, &canary)), "null"),
            (&mix_in("", &moved_to("prod", canary.clone())), "[{pause: {}}]"),
            (&mix_in("", &moved_to("elsewhere", canary.clone())), "null"),
            (&mix_in("canary: {currentStrategy: rollingUpdate}", &canary), "null"),
            (&mix_in("canary: {currentStrategy: canary}", &[]), "[{pause: {}}]"),
        ] {
            assert_fields(objects, &[(address, want)]);
        }
    }
}

#[test]
fn the_init_job_stays_as_it_completed() {
    let first = release("image: a:1; init: {command: [seed]}", &[]);
    let second = release("image: a:2; init: {command: [other]}; env: {A: a}", &first);
    assert_eq!(find(&second, "Job"), find(&first, "Job"));
    assert_fields(&second, &[("Job CONTAINER image", "a:1"), ("Deployment CONTAINER image", "a:2")]);
}

#[test]
fn a_corrected_init_job_takes_another_name() {
    let name = |spec| find(&release(spec, &[]), "Job metadata name");
    assert_ne!(name("init: {command: [sede]}"), name("init: {command: [seed]}"));
    assert_eq!(name("init: {command: [seed]}; replicas: 3"), name("init: {command: [seed]}"));
}

#[test]
fn waves_order_the_init_job_and_the_pods() {
    let wave = |kind: &str| format!("{kind} metadata annotations argocd.argoproj.io/sync-wave");
    for (when, job, pods) in [("null", "null", "'1'"), ("afterPods", "'1'", "null"), ("withPods", "null", "null")] {
        let objects = expand(&format!("init: {{when: {when}}}; loadBalancers: [{{type: alb}}]"));
        assert_fields(&objects, &[(&wave("Job"), job), (&wave("Deployment"), pods), (&wave("Ingress"), pods)]);
    }
}
