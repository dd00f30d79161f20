//! Each case is: recorded, live, what was edited by hand, desired; then the changes and repairs.

use windlass_manifest::{FieldPath, Object};

use crate::fixtures::{Run, Wrap, config, container, deployment, give, object, pod, service, widget};

#[track_caller]
fn check(wrap: Wrap, sides: [&str; 4], want: &str) {
    assert_eq!(Run::update(wrap, sides).outcome(), want);
}

/// Somebody replaced what the manifest, which is unchanged, declares.
#[track_caller]
fn check_drift(wrap: Wrap, manifest: &str, edited: &str, want: &str) {
    check(wrap, [manifest, edited, edited, manifest], want);
}

#[test]
fn an_everyday_edit_needs_no_repair() {
    check(
        config,
        ["data: {a: x, b: x}", "data: {a: x, b: x, r: x}", "data: {r: x}", "data: {a: z}"],
        "data.a=z -data.b",
    );
    let limits = "resources: {limits: {cpu: '1'}}";
    check(container, [limits, limits, "", "resources: {}"], "-resources.limits");
    check(container, [limits, limits, "", ""], "-resources.limits");
    check(deployment, ["replicas: 1", "replicas: 1", "", ""], "");
}

#[test]
fn the_servers_spelling_is_no_change() {
    let sent = "resources: {limits: {cpu: 0.5, memory: 1.5Gi, a: 2000m, b: 0.1Ki}}, args: [], workingDir: '', \
        env: [{name: A, valueFrom: {fieldRef: {fieldPath: x}}}]";
    let stored = "resources: {limits: {cpu: 500m, memory: 1536Mi, a: '2', b: 102400m}}, imagePullPolicy: Always, \
        env: [{name: A, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: x}}}]";
    check(container, [sent, stored, "", sent], "");
    let memory = |amount| format!("resources: {{limits: {{memory: {amount}}}}}");
    for other in ["1G", "1025Mi", "'1073741824'"] {
        let want = format!("resources.limits.memory={}", other.trim_matches('\''));
        check(container, [&memory("1Gi"), &memory("1Gi"), "", &memory(other)], &want);
    }
    check(pod, ["", "", "", "automountServiceAccountToken: false"], "automountServiceAccountToken=false");
}

#[test]
fn what_leaves_the_manifest_goes_whoever_owns_it() {
    check(
        config,
        ["data: {a: x, b: x}", "data: {a: x, b: z}", "data: {b: z}", "data: {a: x}"],
        "-data.b Removal(data.b)",
    );
    let (ours, theirs) = ("livenessProbe: {grpc: {port: 1}}", "livenessProbe: {timeoutSeconds: 9}");
    let both = "livenessProbe: {grpc: {port: 1}, timeoutSeconds: 9}";
    check(container, [ours, both, theirs, ""], "-livenessProbe Removal(livenessProbe)");

    let unowned = Run { live: config("data: {a: x}"), ..Run::update(config, ["data: {a: x}", "", "", ""]) };
    assert_eq!(unowned.outcome(), "-data Removal(data.a)");
    let empty = Run { live: widget("size: 1, options: {}"), ..Run::update(widget, ["options: {}", "", "", "size: 1"]) };
    assert_eq!(empty.outcome(), "-options Removal(options)");
    let unrecorded = Run { recorded: Vec::new(), ..Run::update(config, ["data: {a: x}", "data: {a: x}", "", ""]) };
    assert_eq!(unrecorded.outcome(), "-data");
}

#[test]
fn the_entries_of_others_outlive_our_last_one() {
    let run = || Run::update(config, ["data: {a: x}", "data: {a: x, r: x}", "data: {r: x}", ""]);
    assert_eq!(run().outcome(), "-data.a");
    assert_eq!(Run { client_side: true, ..run() }.outcome(), "-data", "as in kubectl");

    let finalizers = |names| format!("metadata: {{finalizers: [{names}]}}");
    let run =
        Run::update(config, [&finalizers("a"), &finalizers("a, r"), &finalizers("r"), "metadata: {finalizers: null}"]);
    assert_eq!(Run { client_side: true, ..run }.outcome(), "-metadata.finalizers[a]");
}

#[test]
fn a_null_or_an_empty_map_removes_only_what_is_ours() {
    for desired in ["data: null", "data: {}"] {
        for recorded in ["", "data: {}"] {
            check(config, [recorded, "data: {r: x}", "data: {r: x}", desired], "");
        }
        check(config, ["data: {a: x}", "data: {a: x, r: x}", "data: {r: x}", desired], "-data.a");
    }
    check(config, ["data: {a: x}", "data: {a: x, unowned: x}", "", "data: null"], "-data.a LeftAlone(data)");
    check(container, ["", "workingDir: /r", "workingDir: /r", "workingDir: null"], "");
    check(container, ["workingDir: /a", "workingDir: /a", "", "workingDir: null"], "-workingDir");
    let limits = "resources: {limits: {cpu: '1'}}";
    check(container, ["resources: {}", limits, limits, "resources: null"], "");
}

#[test]
fn on_the_client_side_a_null_removes_a_field_but_not_a_default() {
    let outcome = |wrap: Wrap, sides| Run { client_side: true, ..Run::update(wrap, sides) }.outcome();
    assert_eq!(
        outcome(config, ["data: {}", "data: {a: x, r: x}", "data: {r: x}", "data: {r: null, z: null}"]),
        "-data.r"
    );
    let defaults = "imagePullPolicy: Always, resources: {}";
    assert_eq!(outcome(container, ["", defaults, "", "imagePullPolicy: null, resources: null"]), "");
}

#[test]
fn a_map_that_is_emptied_stays_a_map() {
    check(widget, ["options: {a: x}", "options: {a: x}", "", "options: {}"], "-options.a Emptied(options)");
}

#[test]
fn replicas_are_left_to_an_autoscaler() {
    let left_alone = || vec![FieldPath::of(&["spec", "replicas"])];
    let ours = Run::update(deployment, ["replicas: 4", "replicas: 4", "", ""]);
    assert_eq!(Run { left_alone: left_alone(), ..ours }.outcome(), "LeftAlone(replicas)");

    let mut scaled = Run {
        recorded: vec![deployment("replicas: 4")],
        desired: deployment(""),
        live: deployment("replicas: 7"),
        ..Run::default()
    };
    give(&mut scaled.live, "kube-controller-manager Update scale", &deployment("replicas: 7"));
    assert_eq!(scaled.outcome(), "", "even if the planner saw no autoscaler");
    assert_eq!(Run { left_alone: left_alone(), ..scaled }.outcome(), "");
}

#[test]
fn what_the_cluster_has_filled_stays() {
    let claim: Wrap = |spec| object("v1", "PersistentVolumeClaim", &format!("spec: {{{spec}}}"));
    check(claim, ["volumeName: v", "volumeName: v", "", ""], "LeftAlone(volumeName)");
    let api: Wrap = |spec| object("apiregistration.k8s.io/v1", "APIService", &format!("spec: {{{spec}}}"));
    check(api, ["caBundle: b2xk", "caBundle: bmV3", "caBundle: bmV3", ""], "");
}

#[test]
fn one_member_of_a_union_replaces_another() {
    check_drift(
        container,
        "env: [{name: A, value: x}]",
        "env: [{name: A, valueFrom: {secretKeyRef: {key: k}}}]",
        "env[A].value=x -env[A].valueFrom Union(env[A].valueFrom)",
    );
    check_drift(
        container,
        "startupProbe: {grpc: {port: 1}}",
        "startupProbe: {exec: {}, periodSeconds: 1}",
        "-startupProbe.exec startupProbe.grpc={port:1} Union(startupProbe.exec)",
    );
    check(
        pod,
        ["volumes: [{name: v}]", "volumes: [{name: v, emptyDir: {}}]", "", "volumes: [{name: v, secret: {}}]"],
        "-volumes[v].emptyDir volumes[v].secret={} Union(volumes[v].emptyDir)",
    );
    let budget: Wrap = |spec| object("policy/v1", "PodDisruptionBudget", &format!("spec: {{{spec}}}"));
    check_drift(budget, "minAvailable: 1", "maxUnavailable: 1", "-maxUnavailable minAvailable=1 Union(maxUnavailable)");
}

#[test]
fn a_custom_schema_names_its_own_unions() {
    check_drift(widget, "source: {git: x}", "source: {oci: x, note: x}", "source.git=x -source.oci Union(source.oci)");
    check_drift(widget, "auth: {token: x}", "auth: {key: x, user: x}", "-auth.key auth.token=x Union(auth.key)");
    check_drift(widget, "auth: {token: x}", "auth: {token: x, key: x}", "");
    check_drift(widget, "auth: {token: x}", "auth: {user: x}", "auth.token=x");
    let s3 = "store: {type: S3, s3: {bucket: b}}";
    check_drift(widget, "store: {type: Disk}", s3, "-store.s3 store.type=Disk Union(store.s3)");
    check_drift(widget, "store: {type: S3}", s3, "");
}

#[test]
fn a_new_type_takes_the_old_ones_fields_away() {
    let rolling = "strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%}}";
    check(
        deployment,
        ["", rolling, "", "strategy: {type: Recreate}"],
        "-strategy.rollingUpdate strategy.type=Recreate Union(strategy.rollingUpdate)",
    );
    check(deployment, ["", rolling, "", "strategy: {type: RollingUpdate}"], "");
    check_drift(
        deployment,
        "strategy: {rollingUpdate: {}}",
        "strategy: {type: Recreate}",
        "strategy.rollingUpdate={} -strategy.type Union(strategy.type)",
    );
    let live =
        "type: NodePort, clusterIP: 10.0.0.1, externalTrafficPolicy: Cluster, ports: [{port: 80, nodePort: 30000}]";
    check(
        service,
        ["type: NodePort, ports: [{port: 80}]", live, "", "type: ClusterIP, ports: [{port: 80}]"],
        "-externalTrafficPolicy -ports[80/TCP].nodePort type=ClusterIP Union(ports[80/TCP].nodePort) Union(externalTrafficPolicy)",
    );
    check(service, ["type: NodePort", live, "", "type: LoadBalancer"], "type=LoadBalancer");
}

#[test]
fn an_item_that_would_clash_goes_and_no_other() {
    check_drift(
        service,
        "ports: [{name: web, port: 80}]",
        "ports: [{name: web, port: 81}, {name: debug, port: 9}]",
        "-ports[81/TCP] ports[80/TCP]={name:web,port:80} Clash(ports[81/TCP])",
    );
    check_drift(
        service,
        "ports: [{port: 80}]",
        "ports: [{port: 81}]",
        "-ports[81/TCP] ports[80/TCP]={port:80} Clash(ports[81/TCP])",
    );
    check_drift(
        container,
        "ports: [{containerPort: 80}]",
        "ports: [{containerPort: 81}]",
        "ports[80/TCP]={containerPort:80}",
    );
    check_drift(
        container,
        "ports: [{containerPort: 1}, {containerPort: 2, name: web}]",
        "ports: [{containerPort: 1, name: web}, {containerPort: 2}]",
        "-ports[1/TCP].name ports[2/TCP].name=web Clash(ports[1/TCP].name)",
    );
    let mount = "containers: [{name: c, volumeMounts: [{name: v, mountPath: /x}]}]";
    check(
        pod,
        [
            "containers: [{name: c}], volumes: [{name: v}]",
            &format!("{mount}, volumes: [{{name: v}}]"),
            mount,
            "containers: [{name: c}]",
        ],
        "-volumeMounts -volumes Clash(volumeMounts[/x])",
    );
    check_drift(
        pod,
        "initContainers: [{name: s}]",
        "containers: [{name: s}]",
        "-containers initContainers=[{name:s}] Clash(containers[s])",
    );
    check_drift(config, "data: {k: x}", "binaryData: {k: eA==}", "-binaryData data={k:x} Clash(binaryData.k)");
}

#[test]
fn the_service_account_and_its_alias_move_together() {
    let pod: Wrap = |spec| pod(&format!("containers: [{{name: c}}], {spec}"));
    let live = "serviceAccountName: a, serviceAccount: a";
    let (gone, changed) = ("-serviceAccount -serviceAccountName", "serviceAccount=b serviceAccountName=b");
    check(pod, ["serviceAccountName: a", live, "", ""], &format!("{gone} Mirror(serviceAccount)"));
    check(
        pod,
        ["serviceAccountName: a", live, "", "serviceAccountName: ''"],
        &format!("{gone} Mirror(serviceAccount)"),
    );
    check(pod, ["serviceAccount: a", live, "", "serviceAccount: b"], &format!("{changed} Mirror(serviceAccountName)"));
    check(pod, ["serviceAccountName: a", live, "", "serviceAccountName: b"], changed);
    check(pod, ["", live, live, ""], "");
}

#[test]
fn others_items_are_ordered_as_the_writer_would() {
    let env =
        |names: &str| format!("env: [{}]", names.chars().map(|name| format!("{{name: {name}}},")).collect::<String>());
    let order = |merged: &Object| {
        let variables = merged.items_at(&["spec", "template", "spec", "containers"])[0].items_at(&["env"]);
        variables.iter().filter_map(|variable| variable.str_at(&["name"])).collect::<String>()
    };
    for (recorded, live, desired, server_side, client_side) in [
        ("AB", "RAB", "BA", "RBA", "RBA"),
        ("AB", "ARB", "ABC", "ARBC", "ARBC"),
        ("A", "AR", "AC", "ARC", "ACR"),
        ("AB", "ABR", "BC", "BRC", "BRC"),
        ("A", "AAR", "A", "AR", "AR"),
    ] {
        let run = Run::update(container, [&env(recorded), &env(live), &env("R"), &env(desired)]);
        assert_eq!(order(&run.reconcile().merged), server_side);
        assert_eq!(order(&Run { client_side: true, ..run }.reconcile().merged), client_side);
    }
}

#[test]
fn a_new_api_version_loses_nothing_and_keeps_nothing() {
    let autoscaler =
        |version, spec| object(version, "HorizontalPodAutoscaler", &format!("spec: {{maxReplicas: 3, {spec}}}"));
    let recorded = autoscaler("autoscaling/v1", "targetCPUUtilizationPercentage: 70");
    let mut live = autoscaler("autoscaling/v2", "metrics: [{type: Resource}]");
    give(&mut live, "windlass Apply", &recorded);
    let run = Run { recorded: vec![recorded], desired: autoscaler("autoscaling/v2", ""), live, ..Run::default() };
    assert_eq!(run.outcome(), "-metrics Removal(metrics)");

    for (who, version, want) in [
        ("windlass Apply", "example.com/v1beta1", "ApiVersion()"),
        ("operator Update", "example.com/v1alpha2", "ApiVersion()"),
        ("operator Update", "example.com/v2beta1", ""),
    ] {
        let mut live = widget("size: 1");
        give(&mut live, who, &object(version, "Widget", "spec: {size: 1}"));
        assert_eq!(Run { desired: widget("size: 1"), live, ..Run::default() }.outcome(), want, "{who} at {version}");
    }
}
