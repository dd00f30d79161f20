//! Adoption, and reading and rewriting managedFields.

use windlass_manifest::{FieldPath, Node, Object, Segment};
use windlass_merge::{KUBECTL_LAST_APPLIED, managers_of, settle_ownership};

use crate::fixtures::{Run, config, container, deployment, give, object, pod, secret, widget};
use crate::node;

fn adoption(who: &str, owned: &Object, mut live: Object, desired: Object) -> Run {
    give(&mut live, who, owned);
    Run { live, desired, adopting: true, ..Run::default() }
}

fn with_kubectl_record(mut live: Object, manifest: &Object) -> Object {
    live.set_at(&["metadata", "annotations", KUBECTL_LAST_APPLIED], manifest.to_json());
    live
}

#[test]
fn only_tools_that_apply_manifests_are_folded() {
    let live = config("data: {a: x, old: x}");
    let outcome = |who| adoption(who, &live, live.clone(), config("data: {a: x}")).outcome();
    for who in ["helm Update", "helm Apply", "kubectl Apply", "kustomize-controller Apply", "argocd-controller Update"]
    {
        assert_eq!(outcome(who), "-data.old Adoption()", "{who}");
    }
    for who in
        ["kubectl-edit Update", "kubectl-create Update", "kubectl Update", "operator Apply", "helm Update status"]
    {
        assert_eq!(outcome(who), "", "{who}");
    }
    let not_adopting = Run { adopting: false, ..adoption("helm Apply", &live, live.clone(), config("data: {a: x}")) };
    assert_eq!(not_adopting.outcome(), "");
}

#[test]
fn the_defaults_that_a_creator_owns_stay() {
    let template = |metadata, spec, container| {
        format!(
            "template: {{metadata: {{{metadata}}}, spec: {{{spec} containers: [{{name: c, image: 'i:1', {container}}}]}}}}"
        )
    };
    let defaulted = template(
        "annotations: {kubectl.kubernetes.io/restartedAt: now}",
        "dnsPolicy: ClusterFirst, securityContext: {}, serviceAccount: a, serviceAccountName: a,",
        "imagePullPolicy: Always, resources: {}, terminationMessagePolicy: File",
    );
    let live = deployment(&format!(
        "replicas: 1, strategy: {{type: RollingUpdate, rollingUpdate: {{maxSurge: 25%}}}}, {defaulted}"
    ));
    let desired = deployment(&template("", "serviceAccountName: a,", ""));
    assert_eq!(adoption("helm Update", &live, live.clone(), desired).outcome(), "Adoption()");

    let live = container("resources: {limits: {cpu: '1'}}, livenessProbe: {grpc: {port: 1}, periodSeconds: 10}");
    assert_eq!(
        adoption("helm Update", &live, live.clone(), container("")).outcome(),
        "-livenessProbe -resources.limits Adoption()"
    );

    let mut live = widget("size: 3, port: 1");
    live.set_at(&["metadata", "finalizers"], node!(["controller"]));
    assert_eq!(adoption("helm-controller Update", &live, live.clone(), widget("")).outcome(), "-port Adoption()");
}

#[test]
fn kubectls_record_says_what_was_declared_and_then_goes() {
    let live = with_kubectl_record(pod("hostname: h, newDefault: 1"), &pod("hostname: h"));
    let run = adoption("kubectl-client-side-apply Update", &live, live.clone(), pod(""));
    assert_eq!(run.outcome(), "-metadata.annotations -hostname Adoption()");

    let mut other = config("data: {a: x}");
    other.set_at(&["metadata", "name"], "other");
    let copied = with_kubectl_record(config("data: {a: x}"), &other);
    let merged = adoption("replicator Update", &copied, copied.clone(), config("")).reconcile().merged;
    assert_eq!(merged.get("data"), copied.get("data"));
}

#[test]
fn client_side_reads_kubectls_record_and_keeps_its_own_defaults() {
    let mut live = with_kubectl_record(pod("hostname: h, newDefault: 1"), &pod("hostname: h"));
    let owned = live.clone();
    give(&mut live, "windlass Update", &owned);
    let run = Run { live, desired: pod(""), client_side: true, ..Run::default() };
    assert_eq!(run.outcome(), "-hostname");
}

#[test]
fn a_key_that_was_applied_as_string_data_goes() {
    let live = secret("data: {a: eA==, old: eA==}");
    let applied = secret("stringData: {a: x, old: x}");
    let run = adoption("kubectl Apply", &applied, live.clone(), secret("stringData: {a: x}"));
    assert_eq!(run.outcome(), "-data.old Adoption()");

    let live = with_kubectl_record(live, &applied);
    let run = adoption("kubectl-client-side-apply Update", &live, live.clone(), secret("stringData: {a: x}"));
    assert_eq!(run.outcome(), "-data.old -metadata.annotations Adoption()");
}

fn settled(owners: &[&str], left_alone: &[FieldPath], adopting: bool) -> Option<Vec<String>> {
    let mut live = deployment("replicas: 2");
    owners.iter().for_each(|who| give(&mut live, who, &deployment("replicas: 2")));
    let entries = settle_ownership(&live, left_alone, adopting)?;
    live.set_at(&["metadata", "managedFields"], entries.clone());
    assert_eq!(settle_ownership(&live, left_alone, adopting), None, "it must converge");
    assert_eq!(entries.items_at(&[])[0].str_at(&["manager"]), Some("windlass"));
    Some(managers_of(&live, &FieldPath::of(&["spec"])))
}

#[test]
fn settling_leaves_the_apply_nothing_to_remove() {
    let replicas = [FieldPath::of(&["spec", "replicas"])];
    let names = |names: &[&str]| Some(names.iter().map(|name| name.to_string()).collect());
    assert_eq!(settled(&["windlass Apply", "helm Update"], &[], false), None);
    assert_eq!(settled(&["windlass Apply"], &replicas, false), names(&[]));
    assert_eq!(settled(&["windlass Apply", "windlass Update", "helm Update"], &[], false), names(&["helm"]));
    assert_eq!(
        settled(&["helm Update", "kubectl Update scale", "kubectl-edit Update"], &[], true),
        names(&["kubectl", "kubectl-edit"])
    );
    assert_eq!(settled(&[], &[], false), names(&[]));
}

#[test]
fn settling_moves_outdated_entries_to_the_present_version() {
    let mut live = widget("size: 1");
    give(&mut live, "operator Apply", &object("example.com/v1beta1", "Widget", "spec: {size: 1}"));
    let entries = settle_ownership(&live, &[], false).unwrap();
    let theirs = &entries.items_at(&[])[1];
    assert_eq!(theirs.str_at(&["apiVersion"]), Some("example.com/v1"));
    assert_eq!(theirs.get("fieldsV1"), live.items_at(&["metadata", "managedFields"])[0].get("fieldsV1"));
}

#[test]
fn managers_are_found_by_key_by_index_and_through_atomic_values() {
    let mut live = container("args: [a], ports: [{containerPort: 53, protocol: UDP}], resources: {limits: {cpu: '1'}}");
    give(&mut live, "first Apply", &container("args: [a], resources: {}"));
    give(
        &mut live,
        "second Update",
        &container("ports: [{containerPort: 53, protocol: UDP}], resources: {limits: {cpu: '1'}}"),
    );
    let field = |name: &str| Segment::Field(name.into());
    let port = |protocol: &str| {
        Segment::Key(vec![("protocol".into(), protocol.into()), ("containerPort".into(), Node::from(53))])
    };
    for (steps, want) in [
        (vec![], "first second"),
        (vec![field("args"), Segment::Index(0)], "first"),
        (vec![field("ports"), port("UDP")], "second"),
        (vec![field("ports"), port("TCP")], ""),
        (vec![field("resources"), field("limits"), field("cpu")], "second"),
        (vec![field("image")], ""),
    ] {
        let mut path = FieldPath::of(&["spec", "template", "spec", "containers"]).join(Segment::Index(0));
        path.0.extend(steps);
        assert_eq!(managers_of(&live, &path).join(" "), want, "{path}");
    }
}
