use super::{assert_fields, document, expand, find, names, told, try_expand};
use crate::options::{Options, Storage};

const ALWAYS: &str = "ServiceAccount/shop Service/shop";

#[test]
fn generates_what_the_spec_asks_for() {
    let canary = "strategy: canary; loadBalancers: [{type: alb}]; analysisTemplate: {metrics: []}";
    for (spec, want) in [
        ("", "PodDisruptionBudget/shop Deployment/shop"),
        ("analysisTemplate: {}", "PodDisruptionBudget/shop Deployment/shop"),
        ("controller: statefulset", "Service/shop-headless PodDisruptionBudget/shop StatefulSet/shop"),
        (
            "controller: argo; hpa: {maxReplicas: 2}",
            "PodDisruptionBudget/shop Rollout/shop HorizontalPodAutoscaler/shop",
        ),
        (canary, "AnalysisTemplate/shop PodDisruptionBudget/shop Deployment/shop Canary/shop Ingress/shop"),
        (
            &format!("controller: argo; {canary}"),
            "Service/shop-stable Service/shop-canary AnalysisTemplate/shop PodDisruptionBudget/shop Rollout/shop Ingress/shop",
        ),
        (
            "loadBalancers: [{type: nlb}, {type: alb}, {type: nginx}, {type: gateway}, {type: alb, name: b}]",
            "PodDisruptionBudget/shop Deployment/shop Service/shop-nlb Ingress/shop Ingress/shop-nginx HTTPRoute/shop Ingress/shop-b",
        ),
    ] {
        assert_eq!(names(&expand(spec)), format!("{ALWAYS} {want}"), "{spec}");
    }
    assert_eq!(names(&expand("ports: []; serviceAccount: {name: own}")), "PodDisruptionBudget/shop Deployment/shop");
}

#[test]
fn defaults_are_safe() {
    assert_fields(
        &expand("ports: [{port: 9}, {name: serviceport, port: 80}]"),
        &[
            ("Deployment spec replicas", "1"),
            ("Deployment spec selector matchLabels", "{windlass.dev/workload: shop}"),
            ("Deployment CONTAINER readinessProbe tcpSocket", "{port: 80}"),
            ("Deployment CONTAINER livenessProbe tcpSocket", "{port: 80}"),
            (
                "Deployment CONTAINER startupProbe",
                "{tcpSocket: {port: 80}, timeoutSeconds: 3, periodSeconds: 2, failureThreshold: 150}",
            ),
            ("Deployment CONTAINER lifecycle", "{preStop: {sleep: {seconds: 5}}}"),
            ("Deployment CONTAINER resources", "{requests: {cpu: 100m, memory: 128Mi}}"),
            ("Deployment POD terminationGracePeriodSeconds", "35"),
            ("Deployment POD automountServiceAccountToken", "false"),
            ("Deployment POD topologySpreadConstraints 0 topologyKey", "kubernetes.io/hostname"),
            ("Service/ spec ports 0", "{name: port-9, port: 9, targetPort: port-9, protocol: TCP}"),
        ],
    );
    assert_fields(
        &expand("ports: [{port: 53, protocol: UDP}]; hpa: {maxReplicas: 3, memory: 80%}"),
        &[
            ("Deployment CONTAINER livenessProbe", "null"),
            ("Deployment spec replicas", "null"),
            (
                "Horizontal spec metrics",
                "[{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 80}}}]",
            ),
        ],
    );
}

#[test]
fn fills_the_container() {
    let spec = "args: [serve]; env: {A: $(Z), Z: {secretKeyRef: {name: s, key: k}}, GONE: null};
        resources: {requests: {cpu: 0.5}}; probes: {liveness: {httpGet: {path: /live}}, readiness: {periodSeconds: 1}};
        config: {files: {app.ini: x}}; secrets: [{name: tls, mountPath: /tls}]; shutdown: {drainSeconds: 0}";
    assert_fields(
        &expand(spec),
        &[
            (
                "Deployment CONTAINER env",
                "[{name: Z, valueFrom: {secretKeyRef: {name: s, key: k}}}, {name: A, value: $(Z)}]",
            ),
            ("Deployment CONTAINER resources", "{requests: {cpu: '0.5'}}"),
            ("Deployment CONTAINER readinessProbe", "{periodSeconds: 1, tcpSocket: {port: 8080}}"),
            ("Deployment CONTAINER startupProbe httpGet", "{path: /live, port: 8080}"),
            ("Deployment CONTAINER lifecycle", "null"),
            ("Deployment CONTAINER volumeMounts 0", "{name: config-files, mountPath: /etc/config, readOnly: true}"),
            ("Deployment POD volumes 1", "{name: secret-0, secret: {secretName: tls}}"),
            ("ConfigMap/shop data", "{app.ini: x}"),
        ],
    );
    let listed = "[{name: B, value: b}, {name: A}]";
    assert_fields(&expand(&format!("env: {listed}")), &[("Deployment CONTAINER env", listed)]);
}

#[test]
fn labels_pass_on_but_stay_out_of_the_selector() {
    let labelled = document("namespace: prod, labels: {team: a}", "selector: {app: old}; init: {}");
    let objects = try_expand(labelled, &Options::default()).unwrap().objects;
    assert!(objects.iter().all(|object| object.namespace() == "prod" && object.label("team") == Some("a")));
    assert_fields(
        &objects,
        &[
            ("Service/ spec selector", "{app: old}"),
            ("Deployment spec template metadata labels", "{app: old, team: a, app.kubernetes.io/name: shop}"),
            (
                "Job spec template metadata labels",
                "{team: a, app.kubernetes.io/name: shop, windlass.dev/init-of: shop}",
            ),
        ],
    );
}

#[test]
fn surge_follows_the_smallest_size() {
    for (spec, want) in [
        ("", "51%"),
        ("replicas: 6", "20%"),
        ("hpa: {minReplicas: 5, maxReplicas: 9}; maxSurge: ''", "51%"),
        ("hpa: {minReplicas: 6, maxReplicas: 9}; maxSurge: null", "20%"),
        ("maxSurge: 30", "30%"),
        ("maxSurge: '30'", "30%"),
        ("maxSurge: 30%", "30%"),
        ("maxSurge: 30; strategy: canary; loadBalancers: [{type: nginx}]", "51%"),
    ] {
        assert_fields(&expand(spec), &[("Deployment spec strategy rollingUpdate maxSurge", want)]);
    }
}

#[test]
fn a_canary_is_routed_by_the_first_load_balancer() {
    let with = |controller: &str, kind: &str| {
        let spec = format!(
            "controller: {controller}; strategy: canary; loadBalancers: [{{type: {kind}}}, {{type: alb, name: b}}];
             canary: {{stickinessDuration: '60', steps: [{{name: setWeight, value: 5%}}, {{name: pause, value: 5m}}], analysis: {{args: []}}}}"
        );
        try_expand(document("namespace: prod", &spec), &Options::default()).unwrap().objects
    };
    let backend = "spec rules 0 http paths 0 backend service";
    let sticky = "stickinessConfig: {enabled: true, durationSeconds: 60}";
    assert_fields(
        &with("windlass", "alb"),
        &[
            ("Canary spec steps", "[{setWeight: 5}, {pause: {duration: 5m}}]"),
            ("Canary spec analysis", "{templates: [{templateName: shop}]}"),
            ("Canary spec trafficRouting", &format!("{{alb: {{ingress: shop, servicePort: 8080, {sticky}}}}}")),
            (&format!("Ingress {backend}"), "{name: shop, port: {number: 8080}}"),
        ],
    );
    assert_fields(
        &with("windlass", "gateway"),
        &[
            ("Canary spec trafficRouting", "{gateway: {httpRoute: shop}}"),
            ("HTTPRoute spec rules 0 backendRefs", "[{name: shop, port: 8080}]"),
        ],
    );
    assert_fields(
        &with("argo", "alb"),
        &[
            (
                "Rollout spec strategy canary trafficRouting",
                &format!("{{alb: {{ingress: shop, rootService: shop, servicePort: 8080, {sticky}}}}}"),
            ),
            (&format!("Ingress {backend}"), "{name: shop, port: {name: use-annotation}}"),
            (&format!("Ingress/shop-b {backend}"), "{name: shop-stable, port: {number: 8080}}"),
        ],
    );
    assert_fields(
        &with("argo", "nginx"),
        &[
            ("Rollout spec strategy canary trafficRouting", "{nginx: {stableIngress: shop}}"),
            (&format!("Ingress {backend} name"), "shop-stable"),
        ],
    );
    assert_fields(
        &with("argo", "gateway"),
        &[
            (
                "Rollout spec strategy canary trafficRouting plugins",
                "{argoproj-labs/gatewayAPI: {httpRoute: shop, namespace: prod}}",
            ),
            (
                "HTTPRoute spec rules 0 backendRefs",
                "[{name: shop-stable, port: 8080, weight: 100}, {name: shop-canary, port: 8080, weight: 0}]",
            ),
        ],
    );
    assert_fields(
        &expand("strategy: canary; loadBalancers: [{type: alb}]; canary: {steps: '', analysis: {args: null}}"),
        &[("Canary spec steps", "[{setWeight: 20}, {pause: {}}]"), ("Canary spec analysis", "null")],
    );
}

#[test]
fn annotates_aws_load_balancers() {
    let annotations = |spec: &str, id: &str, prefix: &str| {
        let all = find(&expand(spec), &format!("{id} metadata annotations"));
        let short = all
            .entries_at(&[])
            .map(|(key, it)| format!("{}={}", key.strip_prefix(prefix).unwrap(), it.as_str().unwrap()));
        short.collect::<Vec<_>>().join(" ")
    };
    let alb = |spec| annotations(spec, "Ingress", "alb.ingress.kubernetes.io/");
    let draining = "target-group-attributes=deregistration_delay.timeout_seconds=45";
    assert_eq!(
        alb(
            "loadBalancers: [{type: alb, scheme: internet-facing, certificateArn: arn}]; probes: {readiness: {httpGet: {path: /up, port: http}}}"
        ),
        format!(
            "certificate-arn=arn healthcheck-path=/up healthcheck-port=8080 listen-ports=[{{\"HTTP\":80}},{{\"HTTPS\":443}}] \
             scheme=internet-facing ssl-policy=ELBSecurityPolicy-TLS13-1-2-2021-06 ssl-redirect=443 success-codes=200-399 \
             {draining} target-type=ip"
        )
    );
    assert_eq!(
        alb(
            "loadBalancers: [{type: sharedAlbAcrossNamespace, annotations: {alb.ingress.kubernetes.io/target-type: instance}}]"
        ),
        format!(
            "group.name=shared-internal listen-ports=[{{\"HTTP\":80}}] scheme=internal success-codes=200-499 {draining} target-type=instance"
        )
    );
    assert_eq!(
        annotations(
            "loadBalancers: [{type: nlb}]",
            "Service/shop-nlb",
            "service.beta.kubernetes.io/aws-load-balancer-"
        ),
        format!("nlb-target-type=ip scheme=internal {draining} type=external")
    );
}

#[test]
fn shared_volumes_need_the_targets_support() {
    let spec = "efs: [{name: up, mountPath: /up}]; fsx: [{name: big, mountPath: /big}]; patches: [{kind: PersistentVolumeClaim, name: shop-big, merge: {spec: {volumeMode: Filesystem}}}]";
    let on = |storage: &[Storage]| {
        try_expand(document("", spec), &Options { storage: storage.to_vec(), ..Options::default() }).unwrap()
    };
    let partly = on(&[Storage::Efs]);
    assert_eq!(
        told(&partly.warnings),
        "w.yaml:6: the fsx volume `big` is left out: the target does not support fsx (if it does, pass --storage fsx)"
    );
    assert_fields(
        &partly.objects,
        &[
            (
                "PersistentVolumeClaim/shop-up spec",
                "{accessModes: [ReadWriteMany], storageClassName: efs-sc, resources: {requests: {storage: 5Gi}}}",
            ),
            ("Deployment POD volumes", "[{name: up, persistentVolumeClaim: {claimName: shop-up}}]"),
            ("Deployment CONTAINER volumeMounts", "[{name: up, mountPath: /up}]"),
        ],
    );
    let fully = on(&Storage::ALL);
    assert_eq!(fully.warnings, []);
    assert_fields(&fully.objects, &[("PersistentVolumeClaim/shop-big spec volumeMode", "Filesystem")]);
}

#[test]
fn each_pod_of_a_stateful_set_has_its_own_claims() {
    assert_fields(
        &expand("controller: statefulset; init: {}; claims: [{name: data, mountPath: /data, size: 1Gi}]"),
        &[
            (
                "StatefulSet spec volumeClaimTemplates",
                "[{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]",
            ),
            ("StatefulSet CONTAINER volumeMounts", "[{name: data, mountPath: /data}]"),
            ("StatefulSet POD volumes", "null"),
            ("Job CONTAINER volumeMounts", "null"),
        ],
    );
}

#[test]
fn anything_can_be_patched() {
    let objects = expand(
        "init: {command: [seed]}; env: {A: a, B: b};
        container: {env: [{name: B, value: c}], lifecycle: {preStop: {exec: {command: [stop]}}}, args: [serve]};
        pod: {nodeSelector: {a: b}, affinity: null, containers: [{name: proxy, image: p}]};
        patches: [{kind: PodDisruptionBudget, remove: true}, {kind: Job, name: shop-init, merge: {spec: {backoffLimit: 0}}},
                  {kind: Service, json: [{op: add, path: /spec/type, value: NodePort}]}]",
    );
    assert!(!names(&objects).contains("Budget"));
    assert_fields(
        &objects,
        &[
            ("Deployment CONTAINER env", "[{name: A, value: a}, {name: B, value: c}]"),
            ("Deployment CONTAINER lifecycle", "{preStop: {exec: {command: [stop]}}}"),
            ("Deployment POD containers 1", "{name: proxy, image: p}"),
            ("Deployment POD affinity", "null"),
            ("Job POD nodeSelector", "{a: b}"),
            ("Job POD containers 1", "null"),
            ("Job CONTAINER args", "null"),
            ("Job CONTAINER env 1 value", "c"),
            ("Job spec backoffLimit", "0"),
            ("Service/ spec type", "NodePort"),
        ],
    );
}

#[test]
fn a_patched_handler_or_value_replaces_its_rival() {
    let objects = expand(
        "env: {A: a}; container: {env: [{name: A, valueFrom: {fieldRef: {fieldPath: p}}}],
        readinessProbe: {exec: {command: [up]}}, livenessProbe: {failureThreshold: 9}}",
    );
    assert_fields(
        &objects,
        &[
            ("Deployment CONTAINER env", "[{name: A, valueFrom: {fieldRef: {fieldPath: p}}}]"),
            ("Deployment CONTAINER readinessProbe", "{exec: {command: [up]}, periodSeconds: 5, timeoutSeconds: 3}"),
            ("Deployment CONTAINER livenessProbe", "{tcpSocket: {port: 8080}, failureThreshold: 9, timeoutSeconds: 3}"),
        ],
    );
}

#[test]
fn fields_know_the_line_that_they_came_from() {
    let objects = expand(
        "image: a; maxSurge: 9; hpa: {maxReplicas: 2}; env: {A: a}; pod: {hostname: h}; loadBalancers: [{type: alb}]",
    );
    for (address, line) in [
        ("Deployment", 1),
        ("Deployment metadata name", 3),
        ("Deployment CONTAINER image", 5),
        ("Deployment spec strategy rollingUpdate maxSurge", 6),
        ("HorizontalPodAutoscaler", 7),
        ("Deployment CONTAINER env 0", 8),
        ("Deployment POD hostname", 9),
        ("Ingress", 10),
        ("Service/ spec ports 0 port", 11),
    ] {
        assert_eq!(find(&objects, address).position.map(|position| position.line), Some(line), "{address}");
    }
}
