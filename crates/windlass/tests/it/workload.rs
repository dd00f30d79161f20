//! Workloads, from the command line to a real API server.

use serde_json::{Value, json};

use crate::support::TestApp;

const EXAMPLE: &str = include_str!("../../../../examples/workload/shop.yaml");

fn workload(name: &str, spec: &str) -> String {
    format!("---\napiVersion: windlass.dev/v1\nkind: Workload\nmetadata: {{name: {name}}}\nspec:\n{spec}\n")
}

/// Every field that is independent of the controller and the load balancer.
const EVERYTHING: &str = "
  image: example.com/shop:1
  command: [shop]
  args: [--zone, $(DATA_CENTER)]
  env: {MODE: live, TOKEN: {secretKeyRef: {name: shop, key: token}}}
  envFrom: [{configMapRef: {name: shared}}]
  ports: [{port: 53, protocol: UDP}, {name: serviceport, port: 8080, appProtocol: http}]
  resources: {requests: {cpu: 0.25, memory: 64Mi}, limits: {cpu: 1}}
  probes: {readiness: {httpGet: {path: /ready}}, liveness: {grpc: {}}}
  shutdown: {graceSeconds: 10}
  config: {files: {shop.ini: ''}}
  secrets: [{name: tls, mountPath: /tls}]
  claims: [{name: data, mountPath: /data, size: 1Gi, accessMode: ReadWriteMany}]
  efs: [{name: uploads, mountPath: /uploads, subPath: shop}]
  fsx: [{name: models, mountPath: /models, volumeName: models, readOnly: true}]
  init: {command: [seed]}
  serviceAccount: {annotations: {eks.amazonaws.com/role-arn: role}}
  hpa: {minReplicas: 2, maxReplicas: 4, cpu: 60, memory: 80}
  pod: {dnsConfig: {nameservers: [192.0.2.1]}}
  canary:
    steps: [{name: setWeight, value: 10}, {name: pause, value: 5m}, {name: pause, value: 30}, {name: manualPromotion}]
    stickinessDuration: 60
    analysis: {startingStep: 1, args: [{name: service, value: shop}]}
    currentStrategy: canary
  blueGreen:
    {previewReplicaCount: 1, autoPromotionEnabled: true, autoPromotionSeconds: 5, scaleDownDelaySeconds: 60,
     abortScaleDownDelaySeconds: 9, prePromotionAnalysis: {}, postPromotionAnalysis: {args: [{name: a, value: b}]}}";

const ANNOTATIONS: &str = ", annotations: {windlass.dev/update-dns-policy: None, windlass.dev/data-center: eu,
  windlass.dev/update-strategy-on-delete: 'true', windlass.dev/grpc-public-host: example.com}";

pub const BALANCERS: [&str; 5] = [
    "alb, host: shop.example.com, scheme: internet-facing, certificateArn: arn",
    "sharedAlbAcrossNamespace, host: '*.example.com', path: /shop",
    "nginx, host: shop.example.com, tlsSecret: tls",
    "nlb, host: shop.example.com",
    "gateway, host: shop.example.com, gateway: {name: edge, namespace: edge, sectionName: https}",
];

/// A full Workload for each valid combination, and a bare one for each controller.
pub fn combinations(controllers: &[&str], balancers: &[&str], extra: &str) -> Vec<String> {
    let mut documents = Vec::new();
    for controller in controllers {
        documents.push(workload(controller, &format!("  image: a\n  controller: {controller}")));
        for balancer in balancers {
            let has_canaries = matches!(*controller, "windlass" | "argo") && !balancer.starts_with("nlb");
            let has_blue_green =
                *controller == "windlass" || balancer.starts_with("nginx") || balancer.starts_with("gateway");
            let strategies = ["rollingUpdate", "canary", "rollingUpdateWithCanaryMixIn", "blueGreen"];
            for strategy in strategies.iter().take(if has_canaries { 3 + usize::from(has_blue_green) } else { 1 }) {
                let choices = format!(
                    "controller: {controller}\n  strategy: {strategy}\n  loadBalancers: [{{type: {balancer}}}]"
                );
                let name = format!("{controller}-{}{ANNOTATIONS}", documents.len());
                documents.push(workload(&name, &format!("{EVERYTHING}\n  {choices}\n  {extra}")));
            }
        }
    }
    documents
}

/// Returns the kinds that the server accepted.
pub fn dry_run_strictly(app: &TestApp, documents: &[String]) -> String {
    let mut list =
        app.windlass("render - -n $APP -o json --storage efs,fsx").stdin(documents.concat()).succeeds().json();
    let items = list["items"].as_array_mut().unwrap();
    items.retain(|item| item["kind"] != "Canary");
    let mut kinds: Vec<String> = items.iter().map(|item| item["kind"].as_str().unwrap().to_owned()).collect();
    let sent = app.kubectl("create --dry-run=server --validate=strict -o name -f -").stdin(list.to_string()).succeeds();
    assert_eq!(sent.stdout.lines().count(), kinds.len());
    sent.never_says("Warning");
    kinds.sort();
    kinds.dedup();
    kinds.join(" ")
}

#[test]
fn the_server_accepts_every_built_in_kind() {
    let documents = combinations(&["windlass", "deployment", "statefulset"], &BALANCERS[..4], "");
    assert_eq!(
        dry_run_strictly(&TestApp::shared(), &documents),
        "ConfigMap Deployment HorizontalPodAutoscaler Ingress Job PersistentVolumeClaim PodDisruptionBudget Service \
         ServiceAccount StatefulSet"
    );
}

fn ids(list: &Value) -> String {
    let id =
        |item: &Value| format!("{}/{}", item["kind"].as_str().unwrap(), item["metadata"]["name"].as_str().unwrap());
    list["items"].as_array().unwrap().iter().map(id).collect::<Vec<_>>().join(" ")
}

#[test]
fn renders_the_example() {
    let rendered = TestApp::offline().manifests(EXAMPLE).windlass("render manifests -o json").succeeds();
    assert_eq!(rendered.stderr, "");
    assert_eq!(
        ids(&rendered.json()),
        "ServiceAccount/shop ConfigMap/shop Service/shop PodDisruptionBudget/shop Deployment/shop \
         HorizontalPodAutoscaler/shop Ingress/shop"
    );
}

#[test]
fn jsonnet_can_emit_a_workload() {
    let app = TestApp::offline();
    app.write(
        "main.jsonnet",
        "{apiVersion: 'windlass.dev/v1', kind: 'Workload', metadata: {name: 'a'}, spec: {image: 'a', replicas: 2 * 3}}",
    );
    app.windlass("render main.jsonnet").succeeds().stdout_has("replicas: 6").stdout_has("maxSurge: 20%");
}

#[test]
fn an_overlay_changes_a_workload_before_it_is_expanded() {
    let docs = include_str!("../../../../docs/reference/workload.md");
    let configuration = docs.split("```yaml\n").find(|block| block.starts_with("images:")).unwrap();
    let app = TestApp::offline();
    app.write("fields.yaml", configuration.split("```").next().unwrap());
    app.write(
        "shop.yaml",
        &workload("shop", "  image: shop:1\n  env: {A: a}\n  secrets: [{name: tls, mountPath: /tls}]"),
    );
    app.write("patch.yaml", &workload("shop", "  env: {B: b}"));
    app.write(
        "kustomization.yaml",
        "{resources: [shop.yaml], configurations: [fields.yaml], patches: [{path: patch.yaml}], namePrefix: eu-,
          images: [{name: shop, newTag: '2'}], secretGenerator: [{name: tls, literals: [a=b]}]}",
    );
    let rendered = app.windlass("render .").succeeds().stdout_has("image: shop:2").stdout_has("secretName: eu-tls-");
    rendered.stdout_has("serviceAccountName: eu-shop").stdout_has("name: A").stdout_has("name: B");
    app.windlass("build .").succeeds().stdout_has("kind: Workload").never_says("kind: Deployment");
}

#[test]
fn storage_is_a_flag() {
    let app = TestApp::offline();
    app.manifests(&workload("shop", "  image: a\n  efs: [{name: up, mountPath: /up}]"));
    app.windlass("render manifests")
        .succeeds()
        .stderr_has("app.yaml:7")
        .stderr_has("--storage efs")
        .never_says("shop-up");
    app.windlass("render manifests --storage fsx,efs")
        .succeeds()
        .stdout_has("claimName: shop-up")
        .never_says("warning");
    app.windlass("render manifests --storage ebs").fails().stderr_has("use `efs` or `fsx`");
}

#[test]
fn a_misspelt_field_fails_with_its_line() {
    let app = TestApp::offline();
    let refused = app.manifests(&EXAMPLE.replace("hpa:", "hap:")).windlass("render manifests").fails();
    assert_eq!(refused.stdout, "");
    refused.stderr_has("app.yaml:18").stderr_has("did you mean `hpa`?");
}

#[test]
fn a_generated_object_cannot_also_be_written_out() {
    let app = TestApp::offline();
    app.manifests(&format!("{EXAMPLE}---\n{{apiVersion: v1, kind: Service, metadata: {{name: shop}}}}"));
    app.windlass("render manifests").fails().stderr_has("Service/shop is defined twice").stderr_has("app.yaml:10");
}

#[test]
fn prints_a_canary_as_it_was_written() {
    let canary = json!({
        "apiVersion": "windlass.dev/v1",
        "kind": "Canary",
        "metadata": {"name": "web"},
        "spec": {"steps": [{"setWeight": 20}, {"pause": {}}]},
    });
    let rendered = TestApp::offline().windlass("render - -o json").stdin(canary.to_string()).succeeds();
    assert_eq!(rendered.json()["items"], json!([canary]));
}

#[track_caller]
fn assert_converged(app: &TestApp) {
    app.plan().arg("--exit-code").succeeds();
}

#[test]
fn the_example_becomes_healthy() {
    let app = TestApp::shared();
    app.manifests(EXAMPLE).apply().succeeds();
    assert_converged(&app);
    assert!(app.get("deployment/shop")["status"]["availableReplicas"].as_i64() > Some(0));
}

#[test]
fn a_blue_green_release_waits_behind_its_preview_service() {
    let app = TestApp::shared();
    let release = |image: &str| {
        let settings = "blueGreen: {autoPromotionEnabled: false, scaleDownDelaySeconds: 0}";
        let spec = format!("  image: {image}\n  ports: [{{port: 80}}]\n  strategy: blueGreen\n  {settings}");
        app.manifests(&workload("shop", &spec)).apply()
    };
    let images_behind = |service: &str| {
        let selector = app.get(&format!("service/{service}"))["spec"]["selector"].clone();
        let pods = app.get("pods")["items"].as_array().unwrap().clone();
        let is_selected = |pod: &&Value| {
            selector.as_object().unwrap().iter().all(|(key, value)| pod["metadata"]["labels"][key] == *value)
        };
        pods.iter().filter(is_selected).map(|pod| pod["spec"]["containers"][0]["image"].clone()).collect::<Vec<_>>()
    };
    release("shop:1").succeeds();
    release("shop:2").run().exits(3);
    assert_eq!([images_behind("shop"), images_behind("shop-preview")], [["shop:1"], ["shop:2"]]);
}

#[test]
fn the_init_job_runs_before_the_pods_and_only_once() {
    let app = TestApp::shared();
    let release = |image: &str| {
        app.manifests(&workload("shop", &format!("  image: {image}\n  init: {{command: [seed]}}"))).apply().succeeds();
        assert_converged(&app);
        app.get("jobs")["items"].clone()
    };
    let first = release("shop:1");
    let deployed = app.get("deployment/shop")["metadata"]["creationTimestamp"].clone();
    assert!(first[0]["status"]["completionTime"].as_str().unwrap() <= deployed.as_str().unwrap());
    assert_eq!(release("shop:2"), first);
    assert_eq!(app.get("deployment/shop")["spec"]["template"]["spec"]["containers"][0]["image"], "shop:2");
}

#[test]
fn the_servers_rejection_points_into_the_workload() {
    let app = TestApp::shared();
    app.manifests(&workload("shop", "  image: a\n  replicas: 2\n  container:\n    imagePullPolicy: Sometimes"));
    app.plan().fails().stderr_has("imagePullPolicy").stderr_has("app.yaml:9");
}

mod node {
    use super::{assert_converged, workload};
    use crate::support::{Cluster, TestApp, eventually};

    fn shop(version: u8) -> String {
        let spec = format!(
            "  image: lab.test/busybox:{version}
  command: [sh, -c, 'echo \"$(cat /etc/config/greeting) $VERSION\" >/www/index.html; exec httpd -f -p 8080 -h /www']
  ports: [{{name: http, port: 8080}}]
  config: {{files: {{greeting: hello}}}}
  probes: {{readiness: {{httpGet: {{path: /}}, periodSeconds: 1}}}}
  shutdown: {{graceSeconds: 1}}
  init: {{command: [sh, -c, 'echo \"seeded by $VERSION\"']}}"
        );
        workload("shop", &spec)
    }

    #[test]
    #[ignore = "needs a real node: scripts/test-on-node"]
    fn a_workload_serves_every_request_through_an_update() {
        let app = TestApp::on(Cluster::with_real_node());
        app.manifests(&shop(1)).apply().succeeds();
        assert_converged(&app);

        let address = app.get("service/shop")["spec"]["clusterIP"].as_str().unwrap().to_owned();
        let requests = format!("while sleep 0.1; do wget -qO- {address}:8080 2>/dev/null || echo dropped; done");
        app.kubectl("run client --image lab.test/busybox:1 -- sh -c").arg(requests).succeeds();
        let answers = || app.kubectl("logs client").run().stdout;
        eventually("version 1 answers", || answers().contains("hello 1").then_some(()));

        app.manifests(&shop(2)).apply().succeeds();
        eventually("the old pod is gone", || {
            let pods = app.kubectl("get pods -l windlass.dev/workload=shop -o name").succeeds();
            (pods.stdout.lines().count() == 1).then_some(())
        });
        let answers = answers();
        let since_first = &answers[answers.find("hello 1").unwrap()..];
        assert!(since_first.trim_end().ends_with("hello 2") && !since_first.contains("dropped"), "{answers}");
        assert_eq!(app.kubectl("logs -l windlass.dev/init-of=shop").succeeds().stdout, "seeded by 1\n");
    }
}
