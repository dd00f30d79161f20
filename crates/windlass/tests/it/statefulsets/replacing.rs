use serde_json::json;

use super::{crashing, database, deployed, each, images, members, steps};
use crate::fixtures::{Edit, items};

const FLAG: &str = "--replace-immutable";

#[test]
fn an_immutable_change_stops_no_pod_and_loses_no_claim() {
    let mut set = database("db:1", "1Gi");
    let app = deployed(set.clone());
    let before = members(&app);
    for (pointer, value) in [
        ("/spec/volumeClaimTemplates/0/metadata/labels/chart", "2"),
        ("/spec/podManagementPolicy", "Parallel"),
        ("/spec/serviceName", "other"),
    ] {
        set = set.with(pointer, value);
        app.objects(&[set.clone()]).plan().fails().stderr_has(FLAG);
        assert_eq!(steps(&app.planned(FLAG)), "replace db");
        app.deploy(&[set.clone()], FLAG);
        assert_eq!(app.get("statefulset/db").pointer(pointer).unwrap(), value);
        assert_eq!(members(&app), before, "{pointer}");
    }
}

#[test]
fn pods_that_a_new_selector_lacks_are_adopted_and_updated() {
    let app = deployed(database("db:1", "1Gi"));
    let claims = each(&app, "persistentvolumeclaims", "/metadata/uid");
    let labels = json!({"example.test/name": "db", "app": "store"});
    let set = database("db:1", "1Gi").with("/spec/selector/matchLabels", labels.clone());
    app.deploy(&[set.with("/spec/template/metadata/labels", labels)], FLAG).stdout_has("Pod/db-1");
    let set = app.get("statefulset/db");
    let revision = set["status"]["updateRevision"].as_str().unwrap();
    assert_eq!(each(&app, "pods", "/metadata/labels/controller-revision-hash"), [revision; 2]);
    assert_eq!(each(&app, "persistentvolumeclaims", "/metadata/uid"), claims);
    for revision in items(&app.get("controllerrevisions")["items"]) {
        assert_eq!(revision["metadata"]["ownerReferences"][0]["uid"], set["metadata"]["uid"]);
    }
}

#[test]
fn a_new_claim_template_reaches_the_pods_one_by_one() {
    let one = database("db:1", "1Gi");
    let app = deployed(one.clone());
    let data = one["spec"]["volumeClaimTemplates"][0].clone();
    let two = one.clone().with("/spec/volumeClaimTemplates", json!([data, data.clone().with("/metadata/name", "log")]));
    let two = [two.in_container("volumeMounts", json!([{"name": "log", "mountPath": "/log"}]))];
    let by_hand = [two[0].clone().with("/spec/updateStrategy/type", "OnDelete")];
    assert_eq!(steps(&app.objects(&by_hand).planned(FLAG)), "replace db");
    assert_eq!(steps(&app.objects(&two).planned(FLAG)), "replace db, replace db-0, replace db-1");

    let broken = crashing(two[0].clone().in_container("image", json!("db:2"))).simulating("log", "no such disk");
    app.objects(&[broken]).apply().arg(FLAG).fails().stderr_has("no such disk");
    assert_eq!(images(&app), ["db:2", "db:1"]);
    app.deploy(&two, FLAG);
    let claims = ["data-db-0", "data-db-1", "log-db-0", "log-db-1"];
    assert_eq!(each(&app, "persistentvolumeclaims", "/metadata/name"), claims);

    app.deploy(&[one], FLAG);
    assert_eq!(each(&app, "persistentvolumeclaims", "/metadata/name"), claims);
}
