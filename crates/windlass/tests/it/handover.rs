//! Taking objects over from Argo CD, Flux and Helm, and letting go of them again.

use serde_json::{Value, json};

use crate::agent::rig::Agent;
use crate::fixtures::*;
use crate::support::TestApp;

const FLUX: &str = "kustomize.toolkit.fluxcd.io";

trait Marked {
    fn labelled(self, key: &str, value: &str) -> Self;
    fn flux(self, key: &str, value: &str) -> Self;
}

impl Marked for Value {
    fn labelled(self, key: &str, value: &str) -> Self {
        self.with(&format!("/metadata/labels/{}", key.replace('/', "~1")), value)
    }

    fn flux(self, key: &str, value: &str) -> Self {
        self.annotated(&format!("{FLUX}/{key}"), value)
    }
}

fn tracked_by_argo(object: Value) -> Value {
    let group = text(&object["apiVersion"]).rsplit_once('/').map_or("", |(group, _)| group);
    let id = format!("shop:{group}/{}:$APP/{}", text(&object["kind"]), text(&object["metadata"]["name"]));
    object.argo("tracking-id", &id)
}

/// `how` is the way in which the controller writes, as kubectl's flags.
fn is_handed_over_and_back(how: &str, mark: fn(Value) -> Value, says: &[&str]) {
    let app = TestApp::shared();
    let uses = json!([{"configMapRef": {"name": "flags"}}, {"secretRef": {"name": "keys"}}]);
    let web = deployment("web", "web:1").in_container("envFrom", uses);
    let hook = job("migrate").annotated("helm.sh/hook", "pre-install,pre-upgrade");
    let objects = [web, service("web"), config_map("flags", "1"), secret("keys", "s3cr3t"), hook];
    app.write("theirs.yaml", &documents(&objects.clone().map(mark)));
    app.kubectl(&format!("{how} -f theirs.yaml")).succeeds();
    app.wait_for("deployment/web", "/status/availableReplicas", 1);
    app.wait_for("job/migrate", "/status/succeeded", 1);
    let running = || (app.names_of("pods,replicasets"), app.uid("job/migrate"));
    let before = running();

    let refusal = app.objects(&objects).apply().fails();
    let outcome = app.apply().arg("--take-over").succeeds().never_says("restarts pods").never_says("s3cr3t");
    for words in says {
        let words = words.replace("$APP", &app.name);
        assert!(refusal.stderr.contains(&words) || outcome.stderr.contains(&words), "{words}\n{refusal}\n{outcome}");
    }
    app.plan().arg("--exit-code").succeeds().never_says("warning");
    let live = || app.get("deployment/web service/web configmap/flags secret/keys").to_string();
    for trace in ["argocd", "fluxcd", "helm", "Helm", "kustomize-controller", "app.kubernetes.io"] {
        assert!(!live().contains(trace), "{trace} in {}", live());
    }
    assert_eq!(running(), before);
    let next = [&objects[..], &[config_map("more", "")]].concat();
    assert_eq!(steps(&app.objects(&next).planned("")), ["hook Job/migrate", "create ConfigMap/more"]);

    app.windlass("forget $APP -n $APP").fails().stderr_has("--yes");
    app.windlass("forget $APP -n $APP --yes").succeeds();
    assert!(!live().contains("windlass.dev"), "{}", live());
    assert_eq!(app.names_of("configmaps,secrets,leases"), ["configmap/flags", "secret/keys"]);
    assert_eq!(running(), before);
}

#[test]
fn from_argo_cd() {
    is_handed_over_and_back(
        "apply --field-manager argocd-controller",
        tracked_by_argo,
        &[
            "kubectl delete applicationset SET -n NAMESPACE --cascade=orphan",
            "kubectl patch application shop -n NAMESPACE",
            "app delete shop --cascade=false",
        ],
    );
}

#[test]
fn from_argo_cd_that_tracks_by_label() {
    let how = "apply --server-side --field-manager argocd-controller";
    is_handed_over_and_back(
        how,
        |it| it.labelled("app.kubernetes.io/instance", "shop"),
        &["Argo CD's application shop"],
    );
}

#[test]
fn from_a_kustomization_of_flux() {
    let mark =
        |it: Value| it.labelled(&format!("{FLUX}/name"), "apps").labelled(&format!("{FLUX}/namespace"), "flux-system");
    let steps = "2. flux suspend kustomization apps -n flux-system\n  3. flux delete kustomization apps";
    is_handed_over_and_back("apply --server-side --field-manager kustomize-controller", mark, &[steps]);
}

#[test]
fn from_a_helm_release_of_flux() {
    let mark = |it: Value| {
        let it =
            it.labelled("helm.toolkit.fluxcd.io/name", "shop").labelled("helm.toolkit.fluxcd.io/namespace", "$APP");
        let it = it.annotated("meta.helm.sh/release-name", "shop").annotated("meta.helm.sh/release-namespace", "$APP");
        it.labelled("app.kubernetes.io/managed-by", "Helm")
    };
    let says = ["flux suspend helmrelease shop", "kubectl delete secret -n $APP -l owner=helm,name=shop"];
    is_handed_over_and_back("create --field-manager helm-controller", mark, &says);
}

#[test]
fn a_controller_that_marks_objects_again_is_named_until_they_are_taken_over() {
    let app = TestApp::shared();
    let once = config_map("once", "1").flux("ssa", "IfNotPresent");
    let labelled = config_map("labelled", "1").labelled("app.kubernetes.io/instance", "old");
    let objects = [config_map("a", "1"), config_map("b", "1"), once, labelled];
    app.deploy(&objects, "");
    let [a, b, once, labelled] = objects;
    let of_flux = once.labelled(&format!("{FLUX}/name"), "apps");
    app.write("theirs.yaml", &documents(&[tracked_by_argo(a), tracked_by_argo(b), of_flux, labelled]));
    app.kubectl("apply --field-manager argocd-controller -f theirs.yaml").succeeds();

    for run in [app.plan().arg("--exit-code"), app.apply()] {
        let outcome = run.succeeds();
        let says = format!("{}{}", outcome.stdout, outcome.stderr);
        for words in ["shop has applied ConfigMap", "and 1 more again", "Kustomization apps has", "application old has"]
        {
            assert!(says.contains(words), "{words}\n{outcome}");
        }
    }
    app.apply().arg("--take-over").succeeds();
    app.plan().arg("--exit-code").succeeds().never_says("warning");
}

#[test]
fn the_agent_names_a_controller_that_marks_an_object_again() {
    let app = TestApp::shared();
    app.project(&[json!({"name": "web"})]);
    app.source("web", &[config_map("flags", "1")]).push();
    let agent = Agent::start(&app, app.agent());
    agent.says("Applied", "web");
    app.kubectl("annotate configmap/flags argocd.argoproj.io/tracking-id=shop:/ConfigMap:$APP/flags").succeeds();
    agent.says("Warning", "Argo CD's application shop has applied");
}

#[test]
fn the_annotations_of_flux_work_in_either_case() {
    let app = TestApp::shared();
    let objects = |value: &str| {
        [
            config_map("once", value).flux("ssa", "ifnotpresent"),
            config_map("found", value).flux("ssa", "IfNotPresent"),
            config_map("never", value).flux("ssa", "Ignore"),
            config_map("shared", value).flux("ssa", "merge"),
            config_map("fixed", value).with("/immutable", true).labelled(&format!("{FLUX}/force"), "Enabled"),
            config_map("paused", value),
            config_map("kept", value).flux("prune", "Disabled"),
        ]
    };
    app.kubectl_apply(&documents(&[
        config_map("found", "theirs"),
        config_map("shared", "theirs").with("/data/b", "theirs"),
    ]));
    app.deploy(&objects("1"), "");
    app.kubectl(&format!("annotate configmap/paused {FLUX}/reconcile=disabled")).succeeds();
    app.deploy(&objects("2")[..6], "").stdout_has("replace");
    let value =
        |name| app.try_get(&format!("configmap/{name}")).map_or("-".into(), |it| text(&it["data"]["key"]).to_owned());
    assert_eq!(
        ["once", "found", "never", "shared", "fixed", "paused", "kept"].map(value).join(" "),
        "1 theirs - 2 2 1 1"
    );
    assert_eq!(app.get("configmap/shared")["data"]["b"], "theirs");
}
