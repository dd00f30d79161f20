use super::object;
use crate::Status::{self, *};
use crate::{Basis, Health, assess};

/// The verdict on an object at generation 3, from the inside of its status.
fn verdict(spec: &str, status: &str) -> Health {
    assess(&object(
        "example.com/v1 Pond",
        &format!("metadata: {{generation: 3}}, spec: {{{spec}}}, status: {{{status}}}"),
    ))
}

#[track_caller]
fn check_with_spec(spec: &str, cases: &[(Status, &str)]) {
    for (want, status) in cases {
        let health = verdict(spec, status);
        assert_eq!((health.status, health.basis), (*want, Basis::Convention), "{status}: {}", health.message);
        assert_eq!(health.message.is_empty(), *want == Healthy, "{status}");
    }
}

#[track_caller]
fn check(cases: &[(Status, &str)]) {
    check_with_spec("", cases);
}

#[track_caller]
fn check_conditions(cases: &[(Status, &str)]) {
    for (want, conditions) in cases {
        check(&[(*want, &format!("conditions: [{conditions}]"))]);
    }
}

/// A condition that was written for this generation.
fn written_for(generation: i64, kind: &str, status: &str) -> String {
    format!("{{type: {kind}, status: '{status}', observedGeneration: {generation}}}")
}

/// A condition that became true at this hour.
fn true_since(hour: u8, kind: &str) -> String {
    format!("{{type: {kind}, status: 'True', lastTransitionTime: '2026-01-01T{hour:02}:00:00Z'}}")
}

#[test]
fn an_object_that_says_nothing_is_healthy() {
    assert_eq!(assess(&object("example.com/v1 Pond", "metadata: {generation: 1}")).status, Healthy);
    check(&[
        (Healthy, ""),
        (Healthy, "phase: Splendid, address: 10.0.0.1"),
        (Healthy, "conditions: [7, {type: [Ready]}, {type: ''}, {type: /, status: 'False'}], phase: [], state: {}"),
        (Healthy, "conditions: [], observedGeneration: 3"),
        (Progressing, "conditions: [], id: 0"),
    ]);
}

#[test]
fn only_stalled_is_sure_to_last() {
    for conditions in ["<Stalled True>", "<Stalled True>, <Reconciling True>", "<Ready True>, <Stalled True>"] {
        let health = verdict("suspend: true", &format!("conditions: [{conditions}]"));
        assert_eq!((health.status, health.basis), (Degraded, Basis::BuiltIn), "{conditions}");
    }
    check(&[(Progressing, "observedGeneration: 2, conditions: [<Stalled True>]")]);
    check_conditions(&[
        (Degraded, "<Reconciling True>, <Stalled True>"),
        (Healthy, "<Stalled False>, <Ready True>"),
        (Progressing, &written_for(2, "Stalled", "True")),
    ]);
}

#[test]
fn a_type_is_read_by_its_words() {
    check_conditions(&[
        (Progressing, "<Ready False>"),
        (Progressing, "<Ready Unknown>"),
        (Progressing, "<ready false>"),
        (Progressing, "{type: Ready, status: false}"),
        (Progressing, "<DNSRecordSynced False>"),
        (Progressing, "<example.com/app-ready False>"),
        (Progressing, "<MachinesUpToDate False>"),
        (Progressing, "<ResolvedRefs False>"),
        (Progressing, "<NotReady True>"),
        (Progressing, "<PartiallyReady True>"),
        (Progressing, "<UpgradeInProgress True>"),
        (Progressing, "<RollingOut True>"),
        (Degraded, "<Degraded True>"),
        (Degraded, "<FailedToCreate True>"),
        (Degraded, "{type: SyncError, message: refused}"),
        (Suspended, "<Paused True>"),
        (Healthy, "<NotReady False>, <Degraded False>, <Progressing False>, <Paused False>"),
        (Healthy, "<NoErrors True>, <ErrorPagesReady True>, <ScalingActive True>"),
        (Healthy, "<ReadyForMaintenance False>, <UpgradeAvailable False>, <Active False>, <Warning True>"),
        (Healthy, "<LastBackupSucceeded False Failed>"),
        (Healthy, "<AddressesAvailable Unknown>"),
    ]);
}

#[test]
fn a_reason_says_how_grave_it_is() {
    check_conditions(&[
        (Degraded, "<Installed True>, <Healthy False PackageBroken>"),
        (Degraded, "<Advertised False AdvertiseError>"),
        (Degraded, "<Complete True JobFailed>"),
        (Degraded, "<Progressing False ProgressDeadlineExceeded>"),
        (Degraded, "{type: Ready, status: 'False', severity: Error}"),
        (Progressing, "<Ready False Creating>"),
        (Progressing, "{type: Running, status: 'True', reason: Running, message: Running reconciliation}"),
        (Suspended, "<Synced False ReconcilePaused>"),
        (Healthy, "<Running True Running>"),
        (Healthy, "<Drifted False NoErrors>"),
        (Healthy, "<Progressing True NewReplicaSetAvailable>"),
        (Healthy, "<MetricsReady False Disabled>, <IngressReady False NotRequired>"),
        (Healthy, "{type: CacheReady, status: 'False', severity: Info}"),
    ]);
}

#[test]
fn a_good_summary_outweighs_details() {
    check_conditions(&[
        (Healthy, "<Ready True>, <DNSReady False>, <ArchivingWorks False Failing>, <MetricsFailed True>"),
        (Healthy, "<Available True>, <DNSReady False NoZones>"),
        (Degraded, "<Available True>, <RolloutSucceeded False Failed>"),
        (Degraded, "<Available True>, <ReplicaFailure True>"),
        (Degraded, "<Ready True>, <Synced False ReconcileError>"),
        (Degraded, "<Ready True>, <ReconcileError True>"),
        (Degraded, "<Ready True>, <Degraded True>"),
        (Progressing, "<Ready True>, <Reconciling True>"),
        (Progressing, "<Ready True>, <ControlPlaneUpdating True>"),
    ]);
}

#[test]
fn a_status_counts_only_for_its_generation() {
    check(&[
        (Progressing, "observedGeneration: 2, phase: Failed"),
        (Progressing, "observedGeneration: '2'"),
        (Progressing, "lastReconciledGeneration: 2"),
        (
            Degraded,
            "observedGeneration: 2, conditions: [{type: Ready, status: 'False', reason: Failed, observedGeneration: 3}]",
        ),
        (Healthy, "observedGeneration: a1b2"),
        (Healthy, "workloadObservedGeneration: 2, lastAttemptedGeneration: 2"),
        (Progressing, &format!("observedGeneration: 3, conditions: [{}]", written_for(2, "Ready", "True"))),
        (Healthy, &format!("observedGeneration: 3, conditions: [{}]", written_for(2, "Validated", "True"))),
    ]);
    let old_failure = written_for(1, "Failed", "True");
    check_conditions(&[
        (Healthy, &written_for(3, "Ready", "True")),
        (Healthy, &written_for(0, "Ready", "True")),
        (Progressing, &written_for(2, "Ready", "True")),
        (Progressing, &written_for(2, "Accepted", "True")),
        (Progressing, &old_failure),
        (Progressing, &format!("{}, {}", written_for(2, "Available", "True"), written_for(3, "Reconciled", "True"))),
        (Healthy, &written_for(1, "Initialized", "True")),
        (Healthy, &format!("{old_failure}, <Ready True>")),
        (Healthy, &format!("{old_failure}, {}", written_for(3, "Accepted", "True"))),
    ]);
}

#[test]
fn in_a_history_the_newest_counts() {
    let both = |first: String, second: String| format!("{first}, {second}");
    check_conditions(&[
        (Healthy, "<Ready False>, <Ready True>"),
        (Healthy, "<initializing True>, <error True>, <initializing True>, <ready True>"),
        (Progressing, "<initializing True>, <ready True>, <initializing True>"),
        (Degraded, "<Warning True>, <Warning True>, <Error True>, <Ready True>"),
        (Healthy, &both(true_since(2, "Ready"), true_since(1, "Creating"))),
        (Degraded, &both(true_since(1, "Running"), true_since(2, "Failed"))),
        (Degraded, &both(true_since(1, "Degraded"), true_since(2, "Ready"))),
    ]);
}

#[test]
fn conditions_may_be_nested() {
    let parents =
        |first: String, second: String| format!("parents: [{{conditions: [{first}]}}, {{conditions: [{second}]}}]");
    check(&[
        (Degraded, "ancestors: [{conditions: [<Accepted True>]}, {conditions: [<Accepted False Invalid>]}]"),
        (Progressing, "ancestors: [{conditions: []}]"),
        (Healthy, "parents: []"),
        (Healthy, &parents(written_for(1, "Accepted", "False"), written_for(3, "Accepted", "True"))),
        (Progressing, &parents(written_for(1, "Accepted", "True"), written_for(2, "Accepted", "True"))),
        (Progressing, "conditions: {ready: <Ready False>}"),
        (Progressing, "conditionStatus: {conditions: [<Ready False>]}"),
    ]);
}

#[test]
fn a_state_is_read_by_its_words() {
    check(&[
        (Degraded, "phase: Failed"),
        (Degraded, "state: CREATE_FAILED"),
        (Degraded, "phase: PartiallyFailed"),
        (Degraded, "health: red"),
        (Degraded, "health: {status: Degraded}"),
        (Degraded, "compliant: NonCompliant"),
        (Degraded, "phase: Failed, conditions: [<Ready True>]"),
        (Progressing, "status: InProgress"),
        (Progressing, "currentState: Waiting for pods to be ready"),
        (Progressing, "phase: NotStarted"),
        (Progressing, "state: 2, reason: the route has no host"),
        (Suspended, "phase: Paused, conditions: [<Ready False>]"),
        (Healthy, "state: 1"),
        (Healthy, "phase: NotRequired"),
        (Healthy, "status: Finished without errors"),
        (Healthy, "desiredState: Stopped, lastRunStatus: Failed, backupStatus: Failed"),
    ]);
}

#[test]
fn parts_and_errors_count_unless_the_whole_is_well() {
    for part in [
        "jobStatus: {state: FAILED}",
        "domainStatus: [{status: Active}, {status: Failed}]",
        "statuses: {east: {state: Rejected}}",
        "lastOperation: {state: Error}",
        "error: {message: no space left}",
        "errors: [no space left]",
        "failureMessage: no space left",
    ] {
        check(&[
            (Degraded, part),
            (Healthy, &format!("{part}, phase: Running")),
            (Healthy, &format!("{part}, conditions: [<Ready True>]")),
        ]);
    }
    check(&[(Healthy, "error: '', errors: [], lastError: no space left, jobStatus: {state: Suspended}")]);
}

#[test]
fn flags_and_counts() {
    check(&[
        (Progressing, "ready: false"),
        (Progressing, "readyToUse: false"),
        (Progressing, "controlPlaneReady: 'False'"),
        (Progressing, "ready: 2/3"),
        (Degraded, "failed: true"),
        (Healthy, "ready: true, failed: false, paused: false, enabled: false"),
        (Progressing, "instances: 3, readyInstances: 2"),
        (Progressing, "expectedNodes: 1"),
        (Progressing, "desiredNumberScheduled: 2, numberReady: 1"),
    ]);
    check_with_spec(
        "replicas: 3",
        &[
            (Progressing, "readyReplicas: 2"),
            (Progressing, "availableReplicas: 2, conditions: [<Available True>]"),
            (Progressing, "replicas: 3, updatedReplicas: 3"),
            (Healthy, "replicas: 3"),
            (Healthy, "readyReplicas: 4"),
            (Healthy, "readyReplicas: 2, desiredReplicas: 2"),
            (Healthy, "readyReplicas: 1, allocatedReplicas: 2"),
            (Healthy, "readyReplicas: 2, conditions: [<Ready True>]"),
        ],
    );
}

#[test]
fn a_pause_in_the_spec_explains_a_wait_and_causes_none() {
    check_with_spec(
        "suspend: true",
        &[(Healthy, ""), (Healthy, "conditions: [<Ready True>]"), (Suspended, "observedGeneration: -1")],
    );
}

/// The shapes in which widely used kinds report that all is well, though a word in them sounds otherwise.
#[test]
fn good_statuses_that_sound_bad_pass() {
    for status in [
        "phase: Released",
        "conditions: [<Dangling False Found>]",
        "conditions: [<NetworkUnavailable False>, <MemoryPressure False>, <Ready True KubeletReady>]",
        "observedGeneration: 3, typeChecking: {expressionWarnings: [{warning: undefined field}]}",
        "health: {status: Missing}, sync: {status: OutOfSync}, conditions: [{type: OrphanedResourceWarning}]",
        "health: {status: Healthy}, operationState: {phase: Failed}, history: [{id: 1}]",
        "health: yellow, phase: Ready, availableNodes: 1",
        "phase: Cluster in healthy state, instances: 3, readyInstances: 3",
        "conditions: [<RecommendationProvided False>, <NoPodsMatched True>, <LowConfidence True>]",
        "conditions: [<AllReplicasReady True>, <NoWarnings False MemoryRequestAndLimitDifferent>]",
        "conditions: [<Ready True>, <Active False NoTraffic>, <Fallback Unknown>, <NodeRegistrationHealthy Unknown>]",
        "conditions: [<Scheduled True>, <Restore False>, <WaitForBackingImage False>], state: detached",
        "conditions: [<ErrorOccurred False>, <ResourcesUpToDate True>, <RolloutProgressing False>]",
        "conditions: [<example.io/PoolConflict False resolved>, <example.io/IPsAvailable Unknown noreason>]",
        "conditions: [<Ready True>, <Remediated True RollbackSucceeded>], failures: 2, history: [{status: failed}]",
        "conditions: [], nodeIds: [0], replicas: 1, observedGeneration: 3",
        "assignedIPv4: 4, availableIPv4: 0",
    ] {
        check(&[(Healthy, status)]);
    }
}

#[test]
fn a_message_names_the_field_that_decided() {
    for (status, want) in [
        ("conditions: [<Healthy False PackageBroken>]", "condition Healthy is False: PackageBroken"),
        (
            "conditions: [{type: Ready, status: 'False', reason: Slow, message: wait}]",
            "condition Ready is False: Slow: wait",
        ),
        ("phase: Failed, message: no space left", "status.phase is Failed: no space left"),
        ("error: no space left", "status.error is set: no space left"),
        ("replicas: 3, readyReplicas: 1", "status.readyReplicas is 1 of 3"),
        ("parents: [{conditions: [<Accepted False>]}]", "in status.parents[0], condition Accepted is False"),
        ("observedGeneration: 2", "status.observedGeneration is 2, not 3: waiting for its controller"),
        (
            &format!("conditions: [{}]", written_for(2, "Ready", "True")),
            "condition Ready is for generation 2, not 3: waiting for its controller",
        ),
    ] {
        assert_eq!(verdict("", status).message, want);
    }
}

#[test]
fn a_failure_is_not_talked_away_by_the_words_around_it() {
    check(&[
        (Degraded, "phase: NotFoundError"),
        (Degraded, "state: CannotConnectError"),
        (Degraded, "state: CannotConnect"),
        (Degraded, "state: NoCapacityFailure"),
        (Degraded, "state: NoSuchBucketError"),
        (Degraded, "state: 'not ready, failed'"),
        (Degraded, "state: 'Error: account disabled'"),
        (Degraded, "phase: FailedZeroReplicas"),
        (Degraded, "phase: NonRecoverable"),
        (Degraded, "conditions: [{type: NotFoundError, status: 'True'}]"),
        (Healthy, "phase: NoErrors"),
        (Healthy, "phase: NotInError"),
        (Healthy, "phase: NoFatalError"),
        (Healthy, "phase: NoPodsFailed"),
        (Healthy, "phase: ScaledToZero"),
        (Healthy, "conditions: [{type: NoSyncErrors, status: 'True'}]"),
    ]);
}

#[test]
fn trouble_is_found_under_other_names_and_in_parts() {
    check(&[
        (Degraded, "phase: Down"),
        (Degraded, "state: DOWN"),
        (Degraded, "state: ClusterDown"),
        (Healthy, "state: ScaledDown"),
        (Progressing, "cluster: {status: OFFLINE}"),
        (Healthy, "cluster: {status: ONLINE, paused: true}"),
        (Healthy, "phase: Ready, proxy: {status: OFFLINE}"),
        (Healthy, "backup: {status: Failed}"),
        (Degraded, "connectionState: {lastObservedState: TRANSIENT_FAILURE}"),
        (Healthy, "connectionState: {lastObservedState: READY}"),
        (Progressing, "conditions: [{type: X.ResourceSynced, status: Unknown}]"),
        (Progressing, "conditions: [{type: X.Recoverable, status: 'True'}]"),
        (Degraded, "active: false, problems: [dangling reference]"),
        (Healthy, "active: false, problems: []"),
        (Progressing, "racks: {a: {members: 3, readyMembers: 1}}"),
        (Progressing, "pools: [{replicas: 2, readyReplicas: 1}]"),
        (Healthy, "racks: {a: {members: 3, readyMembers: 3}}"),
        (Healthy, "state: ready, racks: {a: {members: 3, readyMembers: 1}}"),
    ]);
}

#[test]
fn what_an_operator_has_stopped_keeping_holds_nothing_up() {
    check(&[
        (Healthy, "ready: false, conditions: [{type: Ready, status: 'True'}]"),
        (Progressing, "ready: false, conditions: [{type: Available, status: 'True'}]"),
        (Healthy, "updateStatus: operational, replicas: 2, availableReplicas: 0"),
        (Progressing, "updateStatus: operational, replicas: 2, availableReplicas: 1"),
        (Progressing, "updateStatus: operational, replicas: 2, availableReplicas: 0, unavailableReplicas: 2"),
        (Progressing, "phase: Ready, replicas: 2, readyReplicas: 0"),
        (Progressing, "phase: Running, replicas: 2, availableReplicas: 0"),
    ]);
    let ready_beside = |hour, kind| format!("{}, {}", true_since(5, "Ready"), true_since(hour, kind));
    check_conditions(&[
        (Healthy, &ready_beside(5, "NodesProgressing")),
        (Progressing, &ready_beside(6, "NodesProgressing")),
        (Progressing, &ready_beside(5, "Progressing")),
    ]);
}
