//! The fields that kustomize edits unless told otherwise, found by giving it every candidate field in every kind.
//!
//! A kind is written `Kind`, `Kind.group`, `Kind/version` or `Kind.group/version`; what is left out matches any.
//! A path that starts with `+` is created where it is absent.

use super::{Config, FieldSpec, Reference, Use};
use crate::sources::kustomize::resource::Gvk;

const TEMPLATE: &str = "spec/template/spec";
const JOB_TEMPLATE: &str = "spec/jobTemplate/spec/template/spec";
const WORKLOADS: &str = "Deployment DaemonSet StatefulSet Job";
const WEBHOOKS: &str = "ValidatingWebhookConfiguration.admissionregistration.k8s.io MutatingWebhookConfiguration.admissionregistration.k8s.io";
const BINDINGS: &str = "RoleBinding.rbac.authorization.k8s.io ClusterRoleBinding.rbac.authorization.k8s.io";

fn gvk(text: &str) -> Gvk {
    let (rest, version) = text.split_once('/').unwrap_or((text, ""));
    let (kind, group) = rest.split_once('.').unwrap_or((rest, ""));
    Gvk { group: group.into(), version: version.into(), kind: kind.into() }
}

/// Each of `paths` in each of `kinds`.
fn specs(kinds: &str, paths: &str) -> Vec<FieldSpec> {
    let spec = |path: &str| FieldSpec::new(Gvk::default(), path.trim_start_matches('+'), path.starts_with('+'));
    let paths: Vec<_> = paths.split(' ').map(spec).collect();
    kinds.split(' ').flat_map(|kind| paths.iter().map(move |spec| spec.for_kind(gvk(kind)))).collect()
}

/// Each of `paths` below each of `parents`.
fn below(parents: &str, paths: &str) -> String {
    let joined = parents.split(' ').flat_map(|parent| paths.split(' ').map(move |path| format!("{parent}/{path}")));
    joined.collect::<Vec<_>>().join(" ")
}

fn in_containers(paths: &str) -> String {
    below("containers initContainers", paths)
}

/// `paths` in the pods of `pod`, of the `workloads` and of CronJobs.
fn in_pods(pod: &str, workloads: &str, paths: &str) -> Vec<FieldSpec> {
    let places = [(pod, "spec"), (workloads, TEMPLATE), ("CronJob", JOB_TEMPLATE)];
    places.iter().flat_map(|(kinds, parent)| specs(kinds, &below(parent, paths))).collect()
}

pub fn config() -> Config {
    let mut config = Config { references: references(), includes_builtin: true, ..Config::default() };
    let images =
        below("spec spec/template/spec", "containers[]/image initContainers[]/image volumes[]/image/reference");
    for (of, list) in [
        (Use::Prefix, specs("", "metadata/name")),
        (Use::Suffix, specs("", "metadata/name")),
        (Use::Namespace, namespaces()),
        (Use::CommonLabels, [templates("labels"), selectors()].concat()),
        (Use::TemplateLabels, templates("labels")),
        (Use::Annotations, templates("annotations")),
        (Use::Vars, vars()),
        (Use::Images, specs("", &format!("+{}", images.replace(' ', " +")))),
        (Use::Replicas, specs("Deployment ReplicationController ReplicaSet StatefulSet", "+spec/replicas")),
    ] {
        config.specs[of as usize] = list;
    }
    config
}

fn namespaces() -> Vec<FieldSpec> {
    let conversion = "spec/conversion/webhook/clientConfig/service/namespace";
    [
        specs("Namespace", "+metadata/name"),
        specs("APIService.apiregistration.k8s.io", "+spec/service/namespace"),
        specs("CustomResourceDefinition.apiextensions.k8s.io", conversion),
    ]
    .concat()
}

/// The labels or annotations of an object and of its templates.
fn templates(field: &str) -> Vec<FieldSpec> {
    let of = |kinds, templates| specs(kinds, &below(templates, &format!("metadata/{field}")));
    let stateful_sets = match field {
        "labels" => of("StatefulSet.apps", "+spec/template +spec/volumeClaimTemplates[]"),
        _ => of("StatefulSet", "+spec/template"),
    };
    [
        specs("", &format!("+metadata/{field}")),
        of("ReplicationController/v1 Deployment ReplicaSet DaemonSet Job.batch", "+spec/template"),
        of("CronJob.batch", "+spec/jobTemplate +spec/jobTemplate/spec/template"),
        stateful_sets,
    ]
    .concat()
}

fn selectors() -> Vec<FieldSpec> {
    let terms = "preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm \
        requiredDuringSchedulingIgnoredDuringExecution";
    let placement = below("affinity/podAffinity affinity/podAntiAffinity", terms) + " topologySpreadConstraints";
    let peers = below("spec spec/ingress/from spec/egress/to", "podSelector/matchLabels");
    [
        specs("Service/v1 ReplicationController/v1", "+spec/selector"),
        specs("Deployment ReplicaSet DaemonSet StatefulSet.apps", "+spec/selector/matchLabels"),
        specs("Deployment.apps StatefulSet.apps", &below(&below(TEMPLATE, &placement), "labelSelector/matchLabels")),
        specs("Job.batch PodDisruptionBudget.policy", "spec/selector/matchLabels"),
        specs("CronJob.batch", "spec/jobTemplate/spec/selector/matchLabels"),
        specs("NetworkPolicy.networking.k8s.io", &peers),
    ]
    .concat()
}

fn vars() -> Vec<FieldSpec> {
    [
        in_pods(
            "Pod",
            &format!("{WORKLOADS} ReplicaSet"),
            &in_containers("args command env/value volumeMounts/mountPath"),
        ),
        specs("Pod", "spec/volumes/nfs/server"),
        specs("Deployment DaemonSet ReplicaSet Job", "spec/template/spec/volumes/nfs/server"),
        // Not where a CronJob has its volumes, but where kustomize looks for them.
        specs("CronJob", "spec/jobTemplate/spec/template/volumes/nfs/server"),
        specs("Deployment", "spec/template/metadata/annotations"),
        specs("StatefulSet", "spec/volumeClaimTemplates/spec/nfs/server"),
        specs("PersistentVolume", "spec/nfs/server"),
        specs("Service", "spec/ports/port spec/ports/targetPort"),
        specs("Ingress", "spec/rules/host spec/tls/hosts spec/tls/secretName"),
        specs("", "metadata/labels metadata/annotations"),
    ]
    .concat()
}

fn references() -> Vec<Reference> {
    let in_all_pods = |path| in_pods("Pod", &format!("{WORKLOADS} ReplicationController"), path);
    let scaled = || specs("HorizontalPodAutoscaler", "spec/scaleTargetRef/name");
    let policy = "ValidatingAdmissionPolicy.admissionregistration.k8s.io";
    let storage_classes = [
        specs("PersistentVolume PersistentVolumeClaim", "spec/storageClassName"),
        specs("StatefulSet", "spec/volumeClaimTemplates/spec/storageClassName"),
    ];
    let volumes = [specs("PersistentVolumeClaim", "spec/volumeName"), specs("ClusterRole", "rules/resourceNames")];
    [
        ("Deployment", scaled()),
        ("ReplicationController", scaled()),
        ("ReplicaSet", scaled()),
        ("StatefulSet", scaled()),
        ("ConfigMap/v1", config_maps()),
        ("Secret/v1", secrets()),
        ("Service/v1", services()),
        ("Role.rbac.authorization.k8s.io", specs("RoleBinding.rbac.authorization.k8s.io", "roleRef/name")),
        ("ClusterRole.rbac.authorization.k8s.io", specs(BINDINGS, "roleRef/name")),
        ("ServiceAccount/v1", [specs(BINDINGS, "subjects"), in_all_pods("serviceAccountName")].concat()),
        ("PersistentVolumeClaim/v1", in_all_pods("volumes/persistentVolumeClaim/claimName")),
        ("PersistentVolume/v1", volumes.concat()),
        ("StorageClass.storage.k8s.io/v1", storage_classes.concat()),
        ("PriorityClass.scheduling.k8s.io/v1", in_all_pods("priorityClassName")),
        (policy, specs("ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io", "spec/policyName")),
    ]
    .map(|(target, referrers)| Reference { target: gvk(target), referrers })
    .into()
}

/// Where pods take data from ConfigMaps or Secrets.
fn consumers(source: &str, others: &str) -> Vec<FieldSpec> {
    let variables = in_containers(&format!("env/valueFrom/{source}KeyRef/name envFrom/{source}Ref/name"));
    let paths = format!("{variables} volumes/projected/sources/{source}/name {others}");
    [
        in_pods("Pod/v1", &format!("{WORKLOADS} ReplicaSet"), &paths),
        specs("PodTemplate", &below("template/spec", &paths)),
        specs("Role ClusterRole", "rules/resourceNames"),
    ]
    .concat()
}

fn config_maps() -> Vec<FieldSpec> {
    [
        consumers("configMap", "volumes/configMap/name"),
        specs("Node", "spec/configSource/configMap"),
        specs("Ingress", r"metadata/annotations/nginx.ingress.kubernetes.io\/fastcgi-params-configmap"),
    ]
    .concat()
}

fn secrets() -> Vec<FieldSpec> {
    let annotations = [
        r"ingress.kubernetes.io\/auth-secret",
        r"nginx.ingress.kubernetes.io\/auth-secret",
        r"nginx.ingress.kubernetes.io\/auth-tls-secret",
    ];
    [
        consumers("secret", "volumes/secret/secretName imagePullSecrets/name"),
        specs("Ingress", &(below("metadata/annotations", &annotations.join(" ")) + " spec/tls/secretName")),
        specs("ServiceAccount", "imagePullSecrets/name"),
        specs("StorageClass", &below("parameters", "secretName adminSecretName userSecretName secretRef")),
        specs("PersistentVolume", "spec/azureFile/secretName"),
        specs("Service.serving.knative.dev/v1", "spec/template/spec/containers/env/valueFrom/secretKeyRef/name"),
    ]
    .concat()
}

fn services() -> Vec<FieldSpec> {
    let backends = "backend/serviceName defaultBackend/service/name rules/http/paths/backend/serviceName \
        rules/http/paths/backend/service/name";
    [
        specs("StatefulSet.apps", "spec/serviceName"),
        specs("Ingress", &below("spec", backends)),
        specs("APIService.apiregistration.k8s.io", "spec/service/name"),
        specs(WEBHOOKS, "webhooks/clientConfig/service"),
    ]
    .concat()
}
