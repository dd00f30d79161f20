//! A ConfigMap or Secret is not pruned while a pod of the app uses it.

use windlass_plan::{Action, Goal, Options, Plan};

use crate::Cluster;
use crate::cluster::{changes, document};
use crate::objects::object;

/// The containers of a pod that reads the ConfigMap `name`.
fn containers(name: &str) -> String {
    format!(r#"containers:=[{{"name":"main","envFrom":[{{"configMapRef":{{"name":"{name}"}}}}]}}]"#)
}

/// The workload `w`, whose pods read the ConfigMap `name`.
fn workload(kind: &str, words: &str, name: &str) -> String {
    let template = if kind == "CronJob" { "/spec/jobTemplate/spec/template" } else { "/spec/template" };
    format!("{kind}/w {template}/spec/{} {words}", containers(name))
}

/// A cluster in which `w` has the pod `w-0`, which reads the ConfigMap `old`.
fn running(kind: &str, words: &str, pod_words: &str) -> Cluster {
    let mut cluster = Cluster::with(&[&workload(kind, words, "old"), "ConfigMap/old"]);
    let between = match kind {
        "Deployment" => Some("ReplicaSet/between"),
        "CronJob" => Some("Job/between"),
        _ => None,
    };
    if let Some(between) = between {
        cluster.add_owned(between, &["w"]);
    }
    let pod = format!("Pod/w-0 /spec/{} {pod_words}", containers("old"));
    cluster.add_owned(&pod, &[if between.is_some() { "between" } else { "w" }]);
    cluster
}

fn prunes_old(plan: &Plan) -> bool {
    plan.steps().any(|step| step.id.name == "old" && step.action == Action::Delete)
}

#[test]
fn configuration_is_pruned_only_if_the_run_replaces_its_pods() {
    const STOPPING: &str = "/metadata/deletionTimestamp=now";
    const PARTITION: &str = "/spec/updateStrategy/rollingUpdate/partition:=1";
    const ON_DELETE: &str = "/spec/updateStrategy/type=OnDelete";
    for (kind, words, pod_words, is_pruned) in [
        ("Deployment", "", "", true),
        ("Deployment", "/spec/paused:=true", "", false),
        ("Deployment", "/spec/paused:=true", STOPPING, true),
        ("Deployment", "ignore-healthcheck=true", "", false),
        ("StatefulSet", "", "", true),
        ("StatefulSet", PARTITION, "", false),
        ("StatefulSet", PARTITION, STOPPING, false),
        ("StatefulSet", ON_DELETE, "", false),
        ("StatefulSet", &format!("{ON_DELETE} /spec/replicas:=0"), "", true),
        ("DaemonSet", "", "", true),
        ("DaemonSet", ON_DELETE, "", false),
        ("CronJob", "", "", false),
        ("CronJob", "", "/status/phase=Succeeded", true),
        ("Widget", "", "", false),
    ] {
        let cluster = running(kind, words, pod_words);
        let plan = cluster.plan(&[&workload(kind, words, "new"), "ConfigMap/new"], Goal::Apply, Options::default());
        assert_eq!(prunes_old(&plan), is_pruned, "{kind} {words} {pod_words}");
    }
}

#[test]
fn what_is_held_is_no_change_and_goes_once_it_is_free() {
    let mut cluster = running("Deployment", "", "");
    let next = [&workload("Deployment", "", "new"), "ConfigMap/new"];
    let no_wait = Options { no_wait: true, ..Options::default() };
    let plan = cluster.plan(&next, Goal::Apply, no_wait);
    assert_eq!(changes(&plan), "Create new, Update w");
    cluster.execute(&plan);

    let plan = cluster.plan(&next, Goal::Apply, no_wait);
    assert!(!plan.needs_writing());
    assert_eq!(document(&plan).unchanged[0].notes, ["not pruned until a later run, since Pod/w-0 uses it"]);
    cluster.live.retain(|id, _| id.kind != "Pod");
    assert_eq!(changes(&cluster.apply(&next)), "Delete old");
}

#[test]
fn every_way_to_use_configuration_counts() {
    for (kind, usage) in [
        ("ConfigMap", r#"initContainers:=[{"env":[{"valueFrom":{"configMapKeyRef":{"name":"old"}}}]}]"#),
        ("ConfigMap", r#"volumes:=[{"name":"v","configMap":{"name":"old"}}]"#),
        ("ConfigMap", r#"volumes:=[{"projected":{"sources":[{"configMap":{"name":"old"}}]}}]"#),
        ("Secret", r#"containers:=[{"envFrom":[{"secretRef":{"name":"old"}}]}]"#),
        ("Secret", r#"ephemeralContainers:=[{"env":[{"valueFrom":{"secretKeyRef":{"name":"old"}}}]}]"#),
        ("Secret", r#"volumes:=[{"secret":{"secretName":"old"}}]"#),
        ("Secret", r#"volumes:=[{"projected":{"sources":[{"secret":{"name":"old"}}]}}]"#),
        ("Secret", r#"volumes:=[{"csi":{"nodePublishSecretRef":{"name":"old"}}}]"#),
        ("Secret", r#"imagePullSecrets:=[{"name":"old"}]"#),
    ] {
        // The template does not change, so no pod is replaced.
        let mut cluster = Cluster::with(&["DaemonSet/w", "ConfigMap/old", "Secret/old"]);
        cluster.add_owned(&format!("Pod/p /spec/{usage}"), &["w"]);
        let plan = cluster.plan(&["DaemonSet/w"], Goal::Apply, Options::default());
        let held: Vec<_> = document(&plan).unchanged.iter().map(|step| step.id.kind.to_string()).collect();
        assert_eq!(held, [kind], "{usage}");
    }
}

#[test]
fn only_the_pods_that_stay_in_the_app_count() {
    let mut cluster = running("Deployment", "/spec/paused:=true", "");
    cluster.add(object(&format!("Pod/stranger /spec/{}", containers("old"))));
    assert!(prunes_old(&cluster.plan(&["Deployment/other"], Goal::Apply, Options::default())));
    assert!(prunes_old(&cluster.plan(&[], Goal::Delete, Options::default())));
}

#[test]
fn a_job_that_is_between_two_pods_counts() {
    let mut cluster = Cluster::with(&[&workload("CronJob", "", "old"), "ConfigMap/old"]);
    cluster.add_owned(&format!("Job/j /spec/template/spec/{}", containers("old")), &["w"]);
    let next = [&workload("CronJob", "", "new"), "ConfigMap/new"];
    assert!(!prunes_old(&cluster.apply(&next)));
    cluster.get("j").set_at(&["status", "conditions"], serde_json::json!([{"type": "Complete", "status": "True"}]));
    assert!(prunes_old(&cluster.apply(&next)));
}

#[test]
fn what_a_template_still_names_goes_only_if_it_is_optional() {
    for optional in [true, false] {
        let volumes = format!(r#"volumes:=[{{"configMap":{{"name":"old","optional":{optional}}}}}]"#);
        let daemon_set = format!("DaemonSet/w /spec/template/spec/{volumes}");
        let mut cluster = Cluster::with(&[&daemon_set, "ConfigMap/old"]);
        cluster.add_owned(&format!("Pod/p /spec/{volumes}"), &["w"]);
        assert_eq!(prunes_old(&cluster.apply(&[&daemon_set])), optional);
    }
}

#[test]
fn without_the_right_to_list_pods_the_workloads_decide() {
    for (words, unlistable, is_pruned) in
        [("", "Pod", true), ("/spec/paused:=true", "Pod", false), ("/spec/paused:=true", "ReplicaSet", false)]
    {
        let mut cluster = running("Deployment", words, "");
        cluster.unlistable = vec![unlistable];
        let next = [&workload("Deployment", words, "new"), "ConfigMap/new"];
        assert_eq!(prunes_old(&cluster.plan(&next, Goal::Apply, Options::default())), is_pruned, "{words}");
    }
}

#[test]
fn what_pods_use_is_deleted_after_them_whatever_its_wave() {
    let cluster = Cluster::with(&[
        &workload("Deployment", "/spec/template/spec/serviceAccountName=account", "used"),
        "ConfigMap/used sync-wave=1",
        "ConfigMap/unused sync-wave=1",
        "ServiceAccount/account sync-wave=2",
        "Role/role sync-wave=3",
        r#"RoleBinding/binding sync-wave=3 /roleRef:={"kind":"Role","name":"role"}
            /subjects:=[{"kind":"ServiceAccount","name":"account"}]"#,
    ]);
    let plan = cluster.plan(&[], Goal::Delete, Options::default());
    assert_eq!(changes(&plan), "Delete unused, Delete w, Delete binding, Delete role, Delete used, Delete account");
}
