use super::object;
use crate::is_exempt;

#[track_caller]
fn check(type_name: &str, cases: &[(bool, &str)]) {
    for (want, fields) in cases {
        assert_eq!(is_exempt(&object(type_name, fields), &|class| class == "lazy"), *want, "{type_name} {fields}");
    }
}

#[test]
fn an_autoscaler_counts_only_when_it_is_miswired() {
    let missing = |api_version, name| {
        format!(
            "spec: {{scaleTargetRef: {{apiVersion: {api_version}, name: {name}}}}},
             status: {{conditions: [{{type: AbleToScale, reason: FailedGetScale, message: 'things \"typo\" not found'}}]}}"
        )
    };
    check(
        "autoscaling/v2 HorizontalPodAutoscaler",
        &[
            (true, "status: {}"),
            (true, "status: {conditions: [<AbleToScale True>, <ScalingActive False FailedGetResourceMetric>]}"),
            (false, "status: {conditions: [<AbleToScale True>, <ScalingActive False InvalidSelector>]}"),
            (false, "status: {conditions: [<AbleToScale False FailedGetScale>]}"),
            (false, &missing("apps/v1", "typo")),
            (true, &missing("apps/v1", "corrected")),
            (true, &missing("argoproj.io/v1alpha1", "typo")),
        ],
    );
    check(
        "keda.sh/v1alpha1 ScaledObject",
        &[
            (true, "status: {conditions: [<Fallback True>]}"),
            (true, "status: {conditions: [<Paused True>]}"),
            (false, "status: {conditions: [<Ready False>]}"),
        ],
    );
}

#[test]
fn a_claim_is_exempt_until_a_pod_wants_it() {
    check(
        "v1 PersistentVolumeClaim",
        &[
            (true, "spec: {storageClassName: lazy}, status: {phase: Pending}"),
            (false, "spec: {storageClassName: eager}, status: {phase: Pending}"),
            (false, "status: {phase: Pending}"),
            (false, "spec: {storageClassName: lazy}, status: {phase: Lost}"),
            (false, "spec: {storageClassName: lazy, volumeName: a}, status: {phase: Pending}"),
            (
                false,
                "metadata: {annotations: {volume.kubernetes.io/selected-node: a}}, spec: {storageClassName: lazy}, status: {phase: Pending}",
            ),
        ],
    );
}

#[test]
fn other_exemptions() {
    check("batch/v1 CronJob", &[(true, "")]);
    check("policy/v1 PodDisruptionBudget", &[(true, "status: {conditions: [<DisruptionAllowed False SyncFailed>]}")]);
    check("gateway.networking.k8s.io/v1 HTTPRoute", &[(true, "spec: {}"), (false, "spec: {parentRefs: [{name: a}]}")]);
    check(
        "apps/v1 Deployment",
        &[
            (false, ""),
            (true, "metadata: {annotations: {argocd.argoproj.io/ignore-healthcheck: 'true'}}"),
            (false, "metadata: {annotations: {argocd.argoproj.io/ignore-healthcheck: 'false'}}"),
        ],
    );
}
