//! The defaults of the built-in kinds, which their OpenAPI does not publish.
//!
//! A default that is missing here is harmless: the field is removed, and the server puts it back.

use windlass_manifest::Node;

use crate::Schema;

/// How the server fills a field that a manifest leaves out.
pub enum Fill {
    /// The field gets this value, and then the defaults inside it.
    Always(Node),
    /// The field gets a value that depends on other fields, or on what they were when it was first filled. Removing
    /// such a field can change it: a pull policy that was derived from `:latest` outlives that tag.
    Varies,
}

pub fn fill_of(parent: &Schema, name: &str) -> Option<Fill> {
    if varies(parent.type_name(), name) {
        return Some(Fill::Varies);
    }
    let known = || constant(parent.type_name(), name).and_then(|json| serde_json::from_str(json).ok());
    parent.field(name).default_value().cloned().or_else(known).map(Fill::Always)
}

fn varies(parent: &str, name: &str) -> bool {
    matches!(
        (parent, name),
        ("Container" | "EphemeralContainer", "imagePullPolicy")
            | ("ImageVolumeSource", "pullPolicy")
            | ("Volume", "emptyDir")
            | ("PodSpec", "serviceAccount" | "enableServiceLinks")
            | ("StatefulSetSpec", "updateStrategy")
            | ("StatefulSetUpdateStrategy", "rollingUpdate")
            | ("JobSpec", "completions" | "backoffLimit" | "podReplacementPolicy" | "selector")
            | ("JobSpec", "parallelism" | "completionMode" | "manualSelector" | "suspend")
            | ("ReplicationControllerSpec", "selector")
            | ("ServiceSpec", "clusterIP" | "clusterIPs" | "ipFamilies" | "ipFamilyPolicy")
            | ("ServiceSpec", "healthCheckNodePort" | "sessionAffinityConfig")
            | ("SessionAffinityConfig", "clientIP")
            | ("ServicePort", "targetPort" | "nodePort")
            | ("NetworkPolicySpec", "policyTypes")
            | ("HorizontalPodAutoscalerSpec", "metrics" | "targetCPUUtilizationPercentage")
            | ("HorizontalPodAutoscalerBehavior", "scaleUp" | "scaleDown")
            | ("HPAScalingRules", "policies" | "stabilizationWindowSeconds")
            | ("CustomResourceDefinitionNames", "singular" | "listKind")
    )
}

/// As JSON.
fn constant(parent: &str, name: &str) -> Option<&'static str> {
    pod_constant(parent, name).or_else(|| workload_constant(parent, name)).or_else(|| other_constant(parent, name))
}

fn pod_constant(parent: &str, name: &str) -> Option<&'static str> {
    Some(match (parent, name) {
        ("PodTemplateSpec", "metadata") | ("PodSpec", "securityContext") | ("Container", "resources") => "{}",
        ("PodSpec", "dnsPolicy") => r#""ClusterFirst""#,
        ("PodSpec", "restartPolicy") => r#""Always""#,
        ("PodSpec", "schedulerName") => r#""default-scheduler""#,
        ("PodSpec", "terminationGracePeriodSeconds") => "30",
        ("Container", "terminationMessagePath") => r#""/dev/termination-log""#,
        ("Container", "terminationMessagePolicy") => r#""File""#,
        ("Probe", "timeoutSeconds" | "successThreshold") => "1",
        ("Probe", "periodSeconds") => "10",
        ("Probe", "failureThreshold") => "3",
        ("HTTPGetAction", "path") => r#""/""#,
        ("HTTPGetAction", "scheme") => r#""HTTP""#,
        ("GRPCAction", "service") | ("HostPathVolumeSource", "type") => r#""""#,
        ("ObjectFieldSelector", "apiVersion") => r#""v1""#,
        ("ResourceFieldSelector", "divisor") => r#""0""#,
        ("ConfigMapVolumeSource" | "SecretVolumeSource", "defaultMode") => "420",
        ("DownwardAPIVolumeSource" | "ProjectedVolumeSource", "defaultMode") => "420",
        ("ServiceAccountTokenProjection", "expirationSeconds") => "3600",
        ("PersistentVolumeClaimTemplate", "metadata") => "{}",
        _ => return None,
    })
}

fn workload_constant(parent: &str, name: &str) -> Option<&'static str> {
    Some(match (parent, name) {
        ("DeploymentSpec" | "StatefulSetSpec" | "ReplicaSetSpec" | "ReplicationControllerSpec", "replicas") => "1",
        ("DeploymentSpec" | "StatefulSetSpec" | "DaemonSetSpec", "revisionHistoryLimit") => "10",
        ("DeploymentSpec", "progressDeadlineSeconds") => "600",
        ("DeploymentSpec", "strategy") | ("DaemonSetSpec", "updateStrategy") => "{}",
        ("DeploymentStrategy" | "DaemonSetUpdateStrategy", "rollingUpdate") => "{}",
        ("DeploymentStrategy" | "DaemonSetUpdateStrategy" | "StatefulSetUpdateStrategy", "type") => {
            r#""RollingUpdate""#
        }
        ("RollingUpdateDeployment", "maxSurge" | "maxUnavailable") => r#""25%""#,
        ("RollingUpdateDaemonSet", "maxSurge") | ("RollingUpdateStatefulSetStrategy", "partition") => "0",
        ("RollingUpdateDaemonSet", "maxUnavailable") => "1",
        ("StatefulSetSpec", "podManagementPolicy") => r#""OrderedReady""#,
        ("StatefulSetSpec", "serviceName") => r#""""#,
        ("StatefulSetSpec", "persistentVolumeClaimRetentionPolicy") => "{}",
        ("StatefulSetPersistentVolumeClaimRetentionPolicy", "whenDeleted" | "whenScaled") => r#""Retain""#,
        ("PersistentVolumeClaim", "apiVersion") => r#""v1""#,
        ("PersistentVolumeClaim", "kind") => r#""PersistentVolumeClaim""#,
        ("PersistentVolumeClaim", "status") => r#"{"phase":"Pending"}"#,
        ("CronJobSpec", "suspend") => "false",
        ("JobTemplateSpec", "metadata") => "{}",
        ("CronJobSpec", "concurrencyPolicy") => r#""Allow""#,
        ("CronJobSpec", "successfulJobsHistoryLimit") => "3",
        ("CronJobSpec", "failedJobsHistoryLimit") | ("HorizontalPodAutoscalerSpec", "minReplicas") => "1",
        ("HPAScalingRules", "selectPolicy") => r#""Max""#,
        _ => return None,
    })
}

fn other_constant(parent: &str, name: &str) -> Option<&'static str> {
    Some(match (parent, name) {
        ("ServiceSpec", "type") => r#""ClusterIP""#,
        ("ServiceSpec", "sessionAffinity") | ("CustomResourceConversion", "strategy") => r#""None""#,
        ("ServiceSpec", "internalTrafficPolicy" | "externalTrafficPolicy") => r#""Cluster""#,
        ("ServiceSpec", "allocateLoadBalancerNodePorts") => "true",
        ("ClientIPConfig", "timeoutSeconds") => "10800",
        ("NetworkPolicyPort" | "EndpointPort", "protocol") => r#""TCP""#,
        ("NetworkPolicySpec", "podSelector") | ("CustomResourceDefinitionSpec", "conversion") => "{}",
        ("Secret", "type") => r#""Opaque""#,
        ("PersistentVolumeClaimSpec" | "PersistentVolumeSpec", "volumeMode") => r#""Filesystem""#,
        ("PersistentVolumeSpec", "persistentVolumeReclaimPolicy") => r#""Retain""#,
        ("StorageClass", "reclaimPolicy") => r#""Delete""#,
        ("StorageClass", "volumeBindingMode") => r#""Immediate""#,
        ("PriorityClass", "preemptionPolicy") => r#""PreemptLowerPriority""#,
        ("RoleRef" | "Subject", "apiGroup") => r#""rbac.authorization.k8s.io""#,
        ("MutatingWebhook" | "ValidatingWebhook" | "ValidatingAdmissionPolicySpec", "failurePolicy") => r#""Fail""#,
        ("MutatingWebhook" | "ValidatingWebhook" | "MatchResources", "matchPolicy") => r#""Equivalent""#,
        ("MutatingWebhook" | "ValidatingWebhook" | "MatchResources", "namespaceSelector" | "objectSelector") => "{}",
        ("MutatingWebhook" | "ValidatingWebhook", "timeoutSeconds") => "10",
        ("MutatingWebhook", "reinvocationPolicy") => r#""Never""#,
        ("RuleWithOperations" | "NamedRuleWithOperations", "scope") => r#""*""#,
        ("ServiceReference", "port") => "443",
        _ => return None,
    })
}
