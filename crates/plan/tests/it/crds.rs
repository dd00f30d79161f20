//! What an update of a CRD keeps. The CRD defines Widget, and most cases give only the schema of its `spec`.

use serde_json::{Value, json};
use windlass_manifest::{FileName, Position};
use windlass_plan::{App, Goal, Options, Origin, Plan, Request, Rollback, Write};

use crate::Cluster;
use crate::cluster::{changes, document};
use crate::objects::{manifests, object};

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";

fn text() -> Value {
    json!({"type": "string"})
}

fn map(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

/// A map with a text for each of `names`.
fn texts(names: &str) -> Value {
    map(names.split_whitespace().map(|name| (name.to_owned(), text())).collect())
}

fn open(mut schema: Value) -> Value {
    schema[PRESERVE] = true.into();
    schema
}

fn version(name: &str, storage: bool, spec: Value) -> Value {
    json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": map(json!({"spec": spec}))}})
}

fn crd_of(versions: &[Value]) -> String {
    format!("CustomResourceDefinition/widgets /spec/versions:={}", json!(versions))
}

fn crd(spec: Value) -> String {
    crd_of(&[version("v1", true, spec)])
}

fn request() -> Request {
    Request::new(App::new("app", "shop").unwrap(), Goal::Apply, Options::default())
}

fn rollback() -> Request {
    Request { rollback: Some(Rollback { to: 1, is_full: false }), ..request() }
}

#[track_caller]
fn run(cluster: &mut Cluster, objects: &[&str], request: Request) -> Plan {
    let rollback_to = request.rollback.map(|rollback| rollback.to);
    let (mut plan, errors) = cluster.try_request(&manifests(objects), request);
    assert_eq!(errors, []);
    plan.record_update.set_origin(Origin { rollback_to, ..Origin::default() });
    cluster.execute(&plan);
    plan
}

/// Applies a CRD as a chart renders it from `file`, and checks that the next plan has nothing to do.
#[track_caller]
fn apply_from(cluster: &mut Cluster, file: &str, crd: &str) {
    let mut chart = manifests(&[crd]);
    chart.objects[0].position = Some(Position::whole_file(FileName::new(file)));
    cluster.execute(&cluster.try_request(&chart, request()).0);
    assert!(!cluster.try_request(&chart, request()).0.has_changes(), "{file}");
}

fn notes(plan: &Plan) -> Vec<String> {
    let document = document(plan);
    document.steps.into_iter().chain(document.unchanged).flat_map(|step| step.notes).collect()
}

fn live_spec(cluster: &mut Cluster) -> Value {
    serde_json::from_str(&cluster.get("widgets").get("spec").unwrap().to_json()).unwrap()
}

fn live_schema(cluster: &mut Cluster) -> Value {
    live_spec(cluster)["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].clone()
}

#[test]
fn a_field_stays_if_somebody_has_set_it() {
    let list = |items| map(json!({"l": {"type": "array", "items": items}}));
    let dictionary = |values| json!({"type": "object", "additionalProperties": values});
    let inner = |schema| map(json!({"n": schema}));
    let defaulted = map(json!({"a": {"type": "string", "default": "x"}}));
    let nested_default = inner(json!({"type": "object", "default": {}, "properties": defaulted["properties"]}));
    let mut ruled = map(json!({"n": text(), "b": text()}));
    ruled["x-kubernetes-validations"] = json!([{"rule": "size(self.n)>1"}, {"rule": "has(self.b)"}]);
    let mut freed = map(json!({"n": {PRESERVE: true}, "b": text()}));
    freed["x-kubernetes-validations"] = json!([{"rule": "has(self.b)"}]);

    #[rustfmt::skip]
    let cases = [
        // The live schema, somebody's object, the new schema, the result, and what is named.
        (texts("a b"), json!({"a": "x"}), texts("c"), texts("a c"), "spec.a"),
        (texts("a b"), json!({"b": "x"}), texts("b"), texts("b"), ""),
        (inner(texts("a b")), json!({"n": {"a": ""}}), inner(texts("")), inner(texts("a")), "spec.n.a"),
        (inner(texts("a")), json!({"n": {}}), texts(""), inner(texts("a")), "spec.n"),
        (list(texts("a b")), json!({"l": [{}, {"b": "x"}]}), list(texts("")), list(texts("b")), "spec.l[*].b"),
        (dictionary(texts("a b")), json!({"k": {"a": "x"}}), dictionary(texts("")), dictionary(texts("a")), "spec.*.a"),
        (texts("a"), json!({"a": "x"}), dictionary(text()), dictionary(text()), ""),
        (dictionary(text()), json!({"k": "x"}), texts("a"), open(texts("a")), "unknown fields in spec"),
        (open(texts("")), json!({"a": "x"}), texts("a"), texts("a"), ""),
        (open(texts("")), json!({"k": "x"}), texts("a"), open(texts("a")), "unknown fields in spec"),
        (open(texts("")), json!({"n": {"k": 1}}), inner(texts("")), inner(open(texts(""))), "unknown fields in spec.n"),
        (defaulted.clone(), json!({"a": "x"}), texts(""), texts(""), ""),
        (defaulted.clone(), json!({"a": "y"}), texts(""), defaulted, "spec.a"),
        (nested_default, json!({"n": {"a": "x"}}), texts(""), texts(""), ""),
        (inner(texts("a")), json!({"n": {"a": "x"}}), ruled, freed, "the former type of spec.n"),
        (inner(text()), json!({"n": "x"}), inner(texts("a")), inner(texts("a")), ""),
    ];
    for (live, theirs, new, want, named) in cases {
        let mut cluster = Cluster::with(&[&crd(live)]);
        cluster.add(object(&format!("Widget/theirs /spec:={theirs}")));
        let new = crd(new);
        let plan = cluster.apply(&[&new]);
        assert_eq!(live_schema(&mut cluster), want, "{theirs}");

        let note = format!("in v1, keeps {named}: {:#} uses it", cluster.get("theirs").id());
        let want_notes = if named.is_empty() { vec![] } else { vec![note] };
        assert_eq!(notes(&plan), want_notes);
        assert_eq!(notes(&cluster.plan(&[&new], Goal::Apply, Options::default())), want_notes);
    }
}

#[test]
fn a_default_counts_if_it_was_applied_and_a_status_never_does() {
    let mut live = version("v1", true, map(json!({"a": {"type": "string", "default": "x"}})));
    live["schema"]["openAPIV3Schema"]["properties"]["status"] = texts("phase");
    for (operation, kept) in [("Apply", 1), ("Update", 0)] {
        let mut cluster = Cluster::with(&[&crd_of(&[live.clone()])]);
        let managers = json!([{"manager": "team", "operation": operation, "fieldsV1": {"f:spec": {"f:a": {}}}}]);
        cluster.add(object(&format!("Widget/theirs /spec/a=x /status/phase=up /metadata/managedFields:={managers}")));
        assert_eq!(notes(&cluster.apply(&[&crd(texts(""))])).len(), kept, "{operation}");
    }
}

#[test]
fn the_apps_own_objects_count_as_the_plan_leaves_them() {
    for (annotation, after, want) in [
        ("", &["Widget/ours /spec/b=x"][..], "b"),
        ("", &["Widget/ours /spec/a=y"], "a b"),
        ("", &[], "b"),
        ("sync-options=Prune=false", &[], "a b"),
    ] {
        let mut cluster = Cluster::with(&[&crd(texts("a b")), &format!("Widget/ours /spec/a=x {annotation}")]);
        cluster.apply(&[&[crd(texts("b")).as_str()], after].concat());
        assert_eq!(live_schema(&mut cluster), texts(want), "{annotation} {after:?}");
    }
}

#[test]
fn a_kept_field_goes_with_its_last_use_or_with_prune_data() {
    let narrow = crd(texts("b"));
    let with_kept_field = || {
        let mut cluster = Cluster::with(&[&crd(texts("a b"))]);
        cluster.add(object("Widget/theirs /spec/a=x"));
        cluster.apply(&[&narrow]);
        cluster
    };
    let mut cluster = with_kept_field();
    cluster.get("theirs").remove_at(&["spec", "a"]);
    cluster.apply(&[&narrow]);
    assert_eq!(live_schema(&mut cluster), texts("b"));

    let mut cluster = with_kept_field();
    let options = Options { prune_data: true, ..Options::default() };
    let plan = run(&mut cluster, &[&narrow], Request { options, ..request() });
    assert!(notes(&plan)[0].starts_with("in v1, --prune-data drops spec.a"), "{:?}", notes(&plan));
    assert_eq!(live_schema(&mut cluster), texts("b"));
}

#[test]
fn a_stored_version_stays_and_its_fields_move_to_the_new_storage_version() {
    let old = version("v1beta1", true, texts("a b"));
    let mut cluster = Cluster::with(&[&crd_of(&[version("v1alpha1", false, texts("a")), old])]);
    cluster.add(object("Widget/theirs /spec/a=x"));
    run(&mut cluster, &[&crd(texts("c"))], request());
    let want = json!([version("v1", true, texts("a c")), version("v1beta1", false, texts("a b"))]);
    assert_eq!(live_spec(&mut cluster)["versions"], want);
}

#[test]
fn a_rollback_or_an_unreviewed_run_restores_and_does_not_narrow() {
    let first = crd(texts("a b"));
    for request in [rollback(), Request { is_unreviewed: true, ..request() }] {
        let mut cluster = Cluster::with(&[&first]);
        cluster.apply(&[&crd_of(&[version("v1", true, texts("b c")), version("v2", false, texts("c"))])]);
        let plan = run(&mut cluster, &[&first], request.clone());
        let want = json!([version("v1", true, texts("a b c")), version("v2", false, texts("a b c"))]);
        assert_eq!(live_spec(&mut cluster)["versions"], want);
        let named: Vec<_> = notes(&plan).iter().map(|note| note.split(':').next().unwrap().to_owned()).collect();
        assert_eq!(named[..2], ["keeps the version v2", "in v1, keeps spec.c"]);
        if request.is_rollback() {
            assert_eq!(changes(&cluster.apply(&[&first])), "");
        }
    }
}

#[test]
fn a_rollback_keeps_a_conversion_webhook_unless_its_pods_go_back_too() {
    let first = crd(texts("a"));
    let versions = crd_of(&[version("v1", false, texts("a")), version("v2", true, texts("b"))]);
    for (service, strategy, v1, v2) in [("theirs", json!("Webhook"), "a", "b"), ("ours", Value::Null, "a b", "a b")] {
        let mut cluster = Cluster::with(&[&first, "Service/ours"]);
        let webhook = json!({"clientConfig": {"service": {"namespace": "shop", "name": service}}});
        let second = format!("{versions} /spec/conversion:={}", json!({"strategy": "Webhook", "webhook": webhook}));
        cluster.apply(&[&second, "Service/ours"]);
        cluster.add(object("Widget/stored /spec/b=x"));
        run(&mut cluster, &[&first, "Service/ours"], rollback());
        let spec = live_spec(&mut cluster);
        assert_eq!(spec["conversion"]["strategy"], strategy);
        assert_eq!(spec["versions"], json!([version("v1", true, texts(v1)), version("v2", false, texts(v2))]));
    }
}

/// A CRD with these versions, whose conversion webhook is behind the Service `ours`.
fn converted(versions: &[Value]) -> String {
    let webhook = json!({"clientConfig": {"service": {"namespace": "shop", "name": "ours"}}});
    format!("{} /spec/conversion:={}", crd_of(versions), json!({"strategy": "Webhook", "webhook": webhook}))
}

#[test]
fn an_update_that_only_drops_the_webhook_keeps_the_stored_fields() {
    let versions = [version("v1", false, texts("a")), version("v2", true, texts("b"))];
    let mut cluster = Cluster::with(&[&converted(&versions), "Service/ours"]);
    cluster.get("widgets").set_at(&["status", "storedVersions"], json!(["v1", "v2"]));
    cluster.add(object("Widget/theirs /spec/a=x"));
    cluster.apply(&[&crd_of(&versions)]);
    assert_eq!(live_spec(&mut cluster)["versions"][1], version("v2", true, texts("a b")));
}

#[test]
fn objects_are_stored_again_before_the_apps_webhook_forgets_their_version() {
    let stores_again = |plan: &Plan| {
        let mut writes = plan.steps().flat_map(|step| &step.writes);
        writes.any(|write| matches!(write, Write::StoreAgain { to, .. } if to == "v1"))
    };
    let first = converted(&[version("v1", true, texts("a"))]);
    for (is_stored, flags) in [(true, ""), (true, "sync-options=Replace=true"), (false, "")] {
        let first = format!("{first} {flags}");
        let mut cluster = Cluster::with(&[&first, "Service/ours"]);
        let second = converted(&[version("v1", !is_stored, texts("a")), version("v2", is_stored, texts("b"))]);
        assert!(!stores_again(&cluster.apply(&[&second, "Service/ours"])));
        assert_eq!(stores_again(&run(&mut cluster, &[&first, "Service/ours"], rollback())), is_stored);
        assert_eq!(live_spec(&mut cluster)["conversion"]["strategy"], "Webhook");
        assert_eq!(changes(&cluster.apply(&[&first, "Service/ours"])), "");
    }
}

#[test]
fn a_released_crd_loses_its_webhook_if_nothing_serves_that_any_more() {
    let crd = converted(&[version("v1", true, texts("a")), version("v2", false, texts("b"))]);
    let (service, pods) = ("Service/ours /spec/selector/app=x", "Deployment/x /spec/template/metadata/labels/app=x");
    for (staying, strategy, v2) in [
        (&[pods][..], "None", "a b"),
        (&[service], "None", "a b"),
        (&[service, pods], "Webhook", "b"),
        (&[service, &pods.replace("Deployment/x", "Deployment/renamed")], "Webhook", "b"),
    ] {
        let mut cluster = Cluster::with(&[&crd, service, pods]);
        let plan = cluster.apply(staying);
        assert!(strategy == "Webhook" || changes(&plan).starts_with("Release widgets"), "{}", changes(&plan));
        let spec = live_spec(&mut cluster);
        assert_eq!(spec["conversion"]["strategy"], strategy, "{staying:?}");
        assert_eq!(spec["versions"][1], version("v2", false, texts(v2)));
    }
}

#[test]
fn only_an_older_copy_in_a_charts_crds_folder_narrows_nothing() {
    for (file, new, want) in [
        ("chart/crds/widgets.yaml", "a", "a b"),
        ("chart/charts/sub/crds/v1/widgets.yaml", "a", "a b"),
        ("chart/crds/widgets.yaml", "a c", "a c"),
        ("chart/templates/crds/widgets.yaml", "a", "a"),
        ("chart/charts/crds/templates/widgets.yaml", "a", "a"),
    ] {
        let mut cluster = Cluster::default();
        cluster.add(object(&crd(texts("a b"))));
        apply_from(&mut cluster, file, &crd(texts(new)));
        assert_eq!(live_schema(&mut cluster), texts(want), "{file}");
    }
}

#[test]
fn an_older_copy_leaves_the_storage_version_and_the_webhook_of_others() {
    let conversion = |url| json!({"strategy": "Webhook", "webhook": {"clientConfig": {"url": url}}});
    let theirs = conversion("https://theirs.example");
    let versions = [version("v1", false, texts("a")), version("v2", true, texts("b"))];
    for declared in [json!({"strategy": "None"}), conversion("https://placeholder.example")] {
        let mut cluster = Cluster::default();
        cluster.add(object(&format!("{} /spec/conversion:={theirs}", crd_of(&versions))));
        let older = format!("{} /spec/conversion:={declared}", crd(texts("a")));
        apply_from(&mut cluster, "chart/crds/widgets.yaml", &older);
        let spec = live_spec(&mut cluster);
        assert_eq!((&spec["conversion"], &spec["versions"]), (&theirs, &json!(versions)));
    }
}
