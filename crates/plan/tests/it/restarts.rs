//! Which workloads restart when a ConfigMap or a Secret changes.

use windlass_plan::{Goal, Options};

use crate::Cluster;
use crate::cluster::changes;

const READS_SETTINGS: &str =
    r#"/spec/template/spec/containers:=[{"name":"main","envFrom":[{"configMapRef":{"name":"settings"}}]}]"#;
const MOUNTS_LOGIN: &str =
    r#"/spec/template/spec/volumes:=[{"name":"v","projected":{"sources":[{"secret":{"name":"login"}}]}}]"#;

#[test]
fn a_changed_config_restarts_its_users_and_no_others() {
    let workloads = [
        format!("Deployment/env {READS_SETTINGS}"),
        format!("Deployment/opted-out {READS_SETTINGS} windlass.dev/restart-on-config-change=false"),
        format!("Deployment/reloader {READS_SETTINGS} reloader.stakater.com/auto=true"),
        format!("Deployment/volume {MOUNTS_LOGIN}"),
        r#"Deployment/unrelated /spec/template/spec/containers:=[{"name":"main"}]"#.into(),
        format!("Job/once {READS_SETTINGS}"),
    ];
    let with = |settings, login| [&[settings, login][..], &workloads.each_ref().map(String::as_str)].concat();
    let mut cluster = Cluster::with(&with("ConfigMap/settings /data/key=1", "Secret/login /stringData/key=one"));
    for (settings, login, want) in [
        ("ConfigMap/settings /data/key=2", "Secret/login /stringData/key=one", &["env"][..]),
        ("ConfigMap/settings /data/key=2", "Secret/login /stringData/key=two", &["volume"]),
        ("ConfigMap/settings /data/key=2 example.com/team=x", "Secret/login /stringData/key=two", &[]),
    ] {
        let before = cluster.live.clone();
        let plan = cluster.apply(&with(settings, login));
        let announced = plan.steps().filter(|step| step.restarts_pods()).map(|step| step.id.name.as_str());
        assert_eq!(announced.collect::<Vec<_>>(), want);
        let template = ["spec", "template"];
        let restarted = cluster.live.iter().filter(|(id, live)| live.at(&template) != before[id].at(&template));
        assert_eq!(restarted.map(|(id, _)| id.name.as_str()).collect::<Vec<_>>(), want);
    }
}

#[test]
fn a_changed_config_goes_before_the_workload_that_it_restarts() {
    let web = format!("Deployment/web {READS_SETTINGS}");
    let cluster = Cluster::with(&[&web, "ConfigMap/settings /data/key=1 sync-wave=1"]);
    let plan = cluster.plan(&[&web, "ConfigMap/settings /data/key=2 sync-wave=1"], Goal::Apply, Options::default());
    assert_eq!(changes(&plan), "Update settings, Update web");
}
