//! The warning for a Service that selects no pod.

use crate::fixtures::*;
use crate::support::{Fault, Proxy, TestApp};

#[test]
fn a_service_gets_a_warning_unless_the_app_or_the_cluster_has_its_pods() {
    let app = TestApp::shared();
    let proxy = Proxy::plain(&app);
    let lists_of_pods = || proxy.take_log().iter().filter(|request| request.path().ends_with("/pods")).count();

    app.objects(&[service("web"), deployment("web", "web:1")]);
    app.plan().through(&proxy).succeeds().never_says("selects no pod");
    assert_eq!(lists_of_pods(), 0);

    app.objects(&[service("wbe"), deployment("web", "web:1")]);
    let plan = app.plan().through(&proxy).succeeds();
    plan.says("selects no pod: none has app=wbe").says("the pods of Deployment/web have app=web");
    assert_eq!(lists_of_pods(), 1);

    proxy.set_rule(|request| if request.path().ends_with("/pods") { Fault::Status(403) } else { Fault::None });
    app.plan().through(&proxy).succeeds().never_says("selects no pod");

    app.kubectl("run foreign --image web:1 --labels app=wbe").succeeds();
    app.plan().succeeds().never_says("selects no pod");
}

#[test]
fn a_release_that_takes_the_pods_from_a_service_gets_a_warning() {
    let app = TestApp::shared();
    let door = service("web").with("/spec/selector/version", "v1");
    let web = |version| deployment("web", "web:1").with("/spec/template/metadata/labels/version", version);
    app.deploy(&[door.clone(), web("v1")], "");
    app.objects(&[door, web("v2")]);
    app.apply().succeeds().says("the present pods of Deployment/web match, but will be gone");
}
