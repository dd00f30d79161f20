//! Updates of a CRD that would drop what is stored under it, and the repair of its conversion webhook.

use serde_json::{Value, json};

use crate::fixtures::{Edit, deployment, documents, service, widget, widget_crd};
use crate::support::{Cluster, Converter, Fault, Outcome, Proxy, Request, TestApp, eventually};

const CRD: &str = "crd/widgets.$APP.test";
const THEIRS: &str = "widgets.v1.$APP.test/theirs";
const SPEC: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";

/// The CRD with these fields beside `spec.size`.
fn crd_with(fields: Value) -> Value {
    let mut crd = widget_crd();
    for (name, schema) in fields.as_object().unwrap() {
        crd = crd.with(&format!("{SPEC}/properties/{name}"), schema.clone());
    }
    crd
}

/// `crd` with its one version as a second one, v2.
fn with_v2(mut crd: Value, is_storage: bool) -> Value {
    let v2 = crd["spec"]["versions"][0].clone().with("/name", "v2").with("/storage", is_storage);
    crd["spec"]["versions"].as_array_mut().unwrap().push(v2);
    crd.with("/spec/versions/0/storage", !is_storage)
}

/// A conversion webhook behind the Service `converter`. In the sandbox it never answers.
fn own_webhook(app: &TestApp) -> Value {
    let client = json!({"service": {"name": "converter", "namespace": app.name}});
    json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}})
}

/// Creates an object as another team would, once the server has taken in its CRD.
fn create(app: &TestApp, object: Value) {
    let theirs = documents(&[object]).replace("$APP", &app.name);
    let create = || app.kubectl("create -f -").stdin(&theirs).run();
    eventually("the object is created", || (create().code == Some(0)).then_some(()));
}

fn create_theirs(app: &TestApp, spec: &Value) {
    create(app, widget("theirs", "small").with("/spec", spec.clone()));
}

/// Stores the other team's object again under the present CRD, which has the field `spec.proof`, and returns its spec.
fn rewritten(app: &TestApp) -> Value {
    let patch = || app.kubectl(&format!(r#"patch {THEIRS} --type merge -o json -p {{"spec":{{"proof":"x"}}}}"#)).run();
    eventually("the server uses the new schema", || {
        let mut spec = Some(patch()).filter(|outcome| outcome.code == Some(0))?.json()["spec"].take();
        spec.as_object_mut()?.remove("proof").map(|_| spec)
    })
}

#[test]
fn an_update_keeps_what_others_have_set_in_a_schema_that_the_server_accepts() {
    let app = TestApp::shared();
    let text = json!({"type": "string"});
    let map = |fields: Value| json!({"type": "object", "properties": fields});
    let list = |fields: Value| {
        json!({"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"],
            "items": map(fields).with("/required", json!(["name"]))})
    };
    // The server accepts this rule only in a list that is short.
    let colour = json!({"type": "string", "x-kubernetes-validations": [{"rule": "!self.contains('  ')"}]});
    let old = crd_with(json!({
        "fence": {"type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf"}]},
        "pump": {"type": "boolean", "default": false},
        "unused": text,
        "fish": list(json!({"name": text, "colour": colour})).with("/maxItems", 8),
        "plants": {"type": "object", "additionalProperties": map(json!({"height": text}))},
        "extra": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        "liner": map(json!({"material": text})),
    }));
    app.deploy(&[old], "");
    let spec = json!({"fence": "high", "fish": [{"name": "koi", "colour": "red"}], "plants": {"reed": {"height": "2m"}},
        "extra": {"any": {"thing": 1}}, "liner": {"material": "clay"}});
    create_theirs(&app, &spec);

    let new = crd_with(json!({
        "proof": text,
        "fish": list(json!({"name": text})),
        "plants": {"type": "object", "additionalProperties": {"type": "object"}},
        "extra": {"type": "object"},
        "liner": text,
    }));
    let rules = json!([{"rule": "!has(self.liner) || self.liner != ''"}]);
    app.deploy(&[new.with(&format!("{SPEC}/x-kubernetes-validations"), rules)], "").says("keeps spec.fish[*].colour");
    app.plan().succeeds().says("keeps spec.fence").never_says("spec.pump").never_says("spec.unused");
    assert_eq!(rewritten(&app), spec);
}

#[test]
fn a_field_goes_together_with_its_use_in_the_apps_own_object() {
    for flags in ["", "--client-side"] {
        let app = TestApp::shared();
        let old = [crd_with(json!({"fence": {"type": "string"}})), widget("ours", "small").with("/spec/fence", "high")];
        app.deploy(&old, flags);
        let later = widget("ours", "large").argo("sync-wave", "1");
        app.deploy(&[widget_crd(), deployment("operator", "operator:1"), later], flags).never_says("keeps");
        assert_eq!(app.get(CRD).pointer(&format!("{SPEC}/properties/fence")), None);
    }
}

#[test]
fn all_is_kept_where_the_objects_may_not_be_listed() {
    let app = TestApp::shared();
    app.deploy(&[crd_with(json!({"fence": {"type": "string"}}))], "");
    let user = app.user_with("deployer", json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    app.kubectl("create clusterrole $APP --verb=* --resource=customresourcedefinitions").succeeds();
    app.kubectl("create clusterrolebinding $APP --clusterrole $APP --user $APP-deployer").succeeds();
    app.wait_until_allowed(&format!("patch customresourcedefinitions {user}"));

    app.deploy(&[crd_with(json!({"proof": {"type": "string"}}))], &user)
        .says("keeps spec.fence: the credentials may not list its objects");
    assert!(app.get(CRD).pointer(&format!("{SPEC}/properties/fence")).is_some());
}

#[test]
fn a_rollback_past_a_storage_version_restores_what_was_taken_and_keeps_what_was_gained() {
    let app = TestApp::shared();
    let first = [crd_with(json!({"proof": {"type": "string"}}))];
    app.deploy(&first, "");
    app.deploy(&[with_v2(crd_with(json!({"fence": {"type": "string"}, "unused": {"type": "string"}})), true)], "");
    let spec = json!({"fence": "high"});
    create_theirs(&app, &spec);

    app.windlass("rollback $APP -n $APP --yes").succeeds().says("keeps the version v2").says("spec.unused");
    assert_eq!(rewritten(&app), spec);
    let label = app.kubectl("label widgets.v2.$APP.test/theirs seen=yes -o json").succeeds();
    assert_eq!(label.json()["spec"], spec.with("/proof", "x"));
    app.objects(&first).plan().arg("--exit-code").succeeds();
}

#[test]
fn a_conversion_webhook_that_is_down_does_not_block_its_repair() {
    // A kind that cannot be listed stalls the garbage collector.
    let app = TestApp::on(Cluster::private());
    let webhook = own_webhook(&app);
    let crd = with_v2(widget_crd(), false);
    let in_v2 = |name, size| widget(name, size).with("/apiVersion", "$APP.test/v2");
    let operator = |image| deployment("converter", image).argo("sync-wave", "1");
    let objects = |crd: Value, image, size| {
        vec![crd, service("converter"), operator(image), in_v2("first", size), in_v2("second", "small")]
    };
    let break_webhook = || {
        app.patch(&format!("{CRD} --type merge"), json!({"spec": {"conversion": webhook}}));
        let read = || app.kubectl("get widgets.v2.$APP.test/first").run();
        eventually("the webhook is called", || read().stderr.contains("conversion webhook").then_some(()));
    };
    app.deploy(&[objects(crd.clone(), "converter:1", "small"), vec![in_v2("third", "small")]].concat(), "");
    break_webhook();

    // The sandbox calls no webhook behind a Service, so the test takes the place of the mended pods.
    app.objects(&objects(crd.clone(), "converter:2", "large"));
    let run = app.apply().spawn();
    app.wait_for("deployment/converter", "/spec/template/spec/containers/0/image", "converter:2");
    app.patch(&format!("{CRD} --type merge"), json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}));
    Outcome::of(run).exits(0);
    assert_eq!(app.get("widgets.v2.$APP.test/first")["spec"]["size"], "large");
    assert_eq!(app.try_get("widgets.v2.$APP.test/third"), None);

    // With the stored version not served, the objects cannot be read at all.
    let mended = crd.with("/spec/conversion", json!({"strategy": "None"})).with("/spec/versions/0/served", false);
    app.deploy(&objects(mended.clone(), "converter:2", "large"), "");
    break_webhook();
    app.deploy(&objects(mended.clone(), "converter:2", "small"), "").says("conversion webhook is down");
    assert_eq!(app.get("widgets.v2.$APP.test/first")["spec"]["size"], "small");

    // Nor is the repair held up by a PreSync hook of that kind, or by an object that is yet to be adopted.
    create(&app, in_v2("adopted", "small"));
    break_webhook();
    let more = vec![in_v2("backup", "small").argo("hook", "PreSync"), in_v2("adopted", "large")];
    app.deploy(&[objects(mended, "converter:2", "small"), more].concat(), "").says("goes before the hook");
    assert_eq!(app.get("widgets.v2.$APP.test/adopted")["spec"]["size"], "large");
}

#[test]
fn objects_stay_readable_when_the_pods_that_convert_them_go() {
    let app = TestApp::on(Cluster::private());
    let with_webhook = |crd: Value| [crd.with("/spec/conversion", own_webhook(&app)), service("converter")];
    let first = with_webhook(widget_crd());
    let second = with_webhook(with_v2(crd_with(json!({"fence": {"type": "string"}})), true));
    let spec = json!({"fence": "high"});
    let is_readable = || {
        let read = || app.kubectl(&format!("get {THEIRS} -o json")).run();
        let read = eventually("the object is read", || Some(read()).filter(|read| read.code == Some(0)));
        assert_eq!(read.json()["spec"], spec);
    };
    app.deploy(&first, "");
    app.deploy(&second, "");
    create(&app, widget("theirs", "small").with("/apiVersion", "$APP.test/v2").with("/spec", spec.clone()));

    app.windlass("rollback $APP -n $APP --yes").succeeds().says("objects are read unconverted");
    is_readable();
    app.objects(&first).plan().arg("--exit-code").succeeds();

    app.deploy(&second, "");
    assert_eq!(app.get(CRD)["spec"]["conversion"]["strategy"], "Webhook");
    app.windlass("delete $APP -n $APP --yes").succeeds().says("its conversion webhook goes");
    is_readable();
}

fn rewrites_theirs(request: &Request) -> bool {
    request.is_write() && request.path().ends_with("/widgets/theirs")
}

#[test]
fn a_version_is_served_until_its_objects_are_stored_again_whatever_stops_the_run() {
    let app = TestApp::on(Cluster::private());
    let converter = Converter::start(&app);
    let old = with_v2(widget_crd(), true).with("/spec/conversion", converter.conversion.clone());
    app.deploy(&[old, service("converter")], "");
    create(&app, widget("theirs", "small").with("/apiVersion", "$APP.test/v2"));
    // The new webhook never answers, so only what is stored as v1 can be read in the end.
    app.objects(&[widget_crd().with("/spec/conversion", own_webhook(&app)), service("converter")]);

    let proxy = Proxy::start(&app, |request| if rewrites_theirs(request) { Fault::Status(403) } else { Fault::None });
    app.apply().through(&proxy).fails().stderr_has("Widget/theirs").stderr_has("could not be stored again as v1");
    assert_eq!(app.get(CRD)["spec"]["versions"][1]["served"], true);

    let (reached, is_reached) = std::sync::mpsc::channel();
    proxy.set_rule(
        move |request| {
            if rewrites_theirs(request) && reached.send(()).is_ok() { Fault::Stall } else { Fault::None }
        },
    );
    let mut run = app.apply().through(&proxy).env("WINDLASS_LOCK_DURATION", "3s").spawn();
    eventually("the rewrite is under way", || is_reached.try_recv().ok());
    run.kill().unwrap();
    run.wait().unwrap();

    app.apply().succeeds().says("first writes each Widget once");
    drop(converter);
    assert_eq!(app.get(CRD)["spec"]["versions"][1]["served"], false);
    assert_eq!(app.get(THEIRS)["spec"]["size"], "small");
    app.plan().arg("--exit-code").succeeds();
}

#[test]
fn pods_that_are_down_do_not_block_a_rollback_by_refusing_the_rewrite() {
    let app = TestApp::on(Cluster::private());
    let with_webhook = |crd: Value| [crd.with("/spec/conversion", own_webhook(&app)), service("converter")];
    app.deploy(&with_webhook(widget_crd()), "");
    create(&app, widget("theirs", "small"));
    app.deploy(&with_webhook(with_v2(widget_crd(), true)), "");

    let proxy = Proxy::start(&app, |request| if rewrites_theirs(request) { Fault::Status(403) } else { Fault::None });
    app.windlass("rollback $APP -n $APP --yes").through(&proxy).succeeds().says("first writes each Widget once");
    assert_eq!(app.get(THEIRS)["spec"]["size"], "small");
}
