use serde_json::json;

use super::{PARTITION, SIZE, add_class, capacities, class, database, deployed, images, members, steps};
use crate::fixtures::{Edit, claim, documents};
use crate::support::{TestApp, eventually};

#[test]
fn claims_grow_around_running_pods_and_never_shrink() {
    for flags in ["", "--client-side"] {
        let app = TestApp::shared();
        add_class(&app);
        app.deploy(&[database("db:1", "1Gi").with("/spec/replicas", 3)], flags);
        app.deploy(&[database("db:1", "1Gi")], flags);
        eventually("the third pod is gone", || (images(&app).len() == 2).then_some(()));
        let before = members(&app);

        let plan = app.objects(&[database("db:1", "2Gi")]).planned(flags);
        assert_eq!(steps(&plan), "update data-db-0, update data-db-1, update data-db-2, replace db");
        assert_eq!(plan["steps"][3]["restartsPods"], false);
        app.deploy(&[database("db:1", "2Gi")], flags);
        assert_eq!((capacities(&app), members(&app)), (vec!["2Gi".into(); 3], before));

        app.deploy(&[database("db:2", "1Gi")], flags).stdout_has("the claim template data stays at 2Gi");
        assert_eq!(images(&app), ["db:2", "db:2"]);
        assert_eq!(app.get("statefulset/db").pointer(SIZE).unwrap(), "2Gi");
    }
}

#[test]
fn a_new_set_grows_the_claims_that_were_kept_if_they_can_grow() {
    let app = deployed(database("db:1", "1Gi"));
    app.delete().succeeds();
    app.deploy(&[database("db:1", "2Gi")], "");
    assert_eq!(capacities(&app), ["2Gi"; 2]);

    app.delete().succeeds();
    app.kubectl_apply(&documents(&[class(false)]));
    let larger = [database("db:1", "3Gi")];
    let plan = || app.objects(&larger).plan().succeeds();
    eventually("the server knows of the class", || plan().stderr.contains("stays smaller").then_some(()));
    app.deploy(&larger, "").stderr_has("data-db-1");
    assert_eq!(capacities(&app), ["2Gi"; 2]);
}

#[test]
fn what_others_have_set_outlives_the_replacement() {
    let unscaled = |size| super::unscaled(database("db:1", size));
    let app = deployed(unscaled("1Gi"));
    app.kubectl("scale statefulset db --replicas 3").succeeds();
    app.kubectl("rollout restart statefulset db").succeeds();
    app.kubectl("rollout status statefulset db").succeeds();
    let before = members(&app);
    app.deploy(&[unscaled("2Gi")], "");
    app.deploy(&[unscaled("2Gi").annotated("later", "change")], "");
    assert_eq!(app.get("statefulset/db")["spec"]["replicas"], 3);
    assert_eq!(members(&app), before);
}

#[test]
fn a_pod_below_the_partition_keeps_its_revision() {
    let app = deployed(database("db:1", "1Gi"));
    app.deploy(&[database("db:2", "2Gi").with(PARTITION, 1)], "");
    let before = members(&app);
    app.deploy(&[database("db:2", "3Gi").with(PARTITION, 1)], "");
    assert_eq!(members(&app), before);
    app.kubectl("delete pod db-0").succeeds();
    eventually("the pod is back", || app.try_get("pod/db-0"));
    assert_eq!(images(&app), ["db:1", "db:2"]);
}

#[test]
fn a_claim_that_cannot_grow_refuses_the_plan() {
    let app = deployed(database("db:1", "1Gi"));
    let before = app.versions_of("statefulsets");
    app.kubectl_apply(&documents(&[class(false)]));
    app.objects(&[database("db:2", "2Gi")]);
    eventually("the server knows of the class", || (app.plan().run().code == Some(1)).then_some(()));
    app.kubectl_apply(&documents(&[claim("data-db-7").with("/spec/storageClassName", "on-demand")]));
    let refused = app.apply().fails().stderr_has("data-db-1").stderr_has("allowVolumeExpansion");
    refused.stderr_has("data-db-7").stderr_has("it is not bound");
    assert_eq!(app.versions_of("statefulsets"), before);
}

#[test]
fn a_claim_that_waits_for_its_pod_grows_with_the_release_that_lets_it_be_scheduled() {
    let app = TestApp::shared();
    app.kubectl_apply(&documents(&[class(true).with("/volumeBindingMode", "WaitForFirstConsumer")]));
    let misplaced = |size, disk| [database("db:1", size).with("/spec/template/spec/nodeSelector/disk", disk)];
    app.deploy(&misplaced("1Gi", "fast"), "--no-wait");
    eventually("the claim is made", || app.try_get("pvc/data-db-0"));
    let uid = app.uid("pvc/data-db-0");

    // The first fix does not help, and leaves the StatefulSet replaced.
    app.objects(&misplaced("2Gi", "slow")).apply().args("--timeout 3s").fails().stderr_has("it has no volume yet");
    app.deploy(&[database("db:1", "2Gi")], "");
    assert_eq!((capacities(&app), app.uid("pvc/data-db-0")), (vec!["2Gi".into(); 2], uid));
    app.plan().arg("--exit-code").succeeds();
}

#[test]
fn a_size_that_the_storage_refuses_is_mended_by_a_smaller_one() {
    let app = deployed(database("db:1", "1Gi").with("/spec/replicas", 1));
    let with_size = |size| [database("db:1", size).with("/spec/replicas", 1)];
    app.kubectl("annotate pvc data-db-0 sandbox.windlass.dev/resize=never").succeeds();
    app.objects(&with_size("9Ti")).apply().args("--timeout 1s").fails().stderr_has("has not grown yet");
    let status = json!({"status": {"allocatedResources": {"storage": "9Ti"},
        "allocatedResourceStatuses": {"storage": "ControllerResizeInfeasible"}}});
    app.patch("pvc data-db-0 --subresource status", status);
    app.apply().fails().stderr_has("its storage has refused the size");
    app.objects(&with_size("2Gi")).apply().args("--no-wait").succeeds();
    app.kubectl("annotate pvc data-db-0 sandbox.windlass.dev/resize-").succeeds();
    eventually("the volume has grown", || (capacities(&app) == ["2Gi"]).then_some(()));
}

#[test]
fn a_rollback_leaves_a_claim_that_has_grown() {
    let own = |size: &str| {
        let sized = claim("own").with("/spec/resources/requests/storage", size);
        sized.with("/spec/storageClassName", "$APP").annotated("size", size)
    };
    let app = deployed(own("1Gi"));
    app.deploy(&[own("2Gi")], "");
    app.windlass("rollback $APP -n $APP --yes").succeeds().stdout_has("it stays at 2Gi");
    let live = app.get("pvc/own");
    assert_eq!(live["metadata"]["annotations"]["size"], "1Gi");
    assert_eq!(live["spec"]["resources"]["requests"]["storage"], "2Gi");
    app.objects(&[own("1Gi")]).plan().arg("--exit-code").succeeds().stdout_has("it stays at 2Gi");
}
