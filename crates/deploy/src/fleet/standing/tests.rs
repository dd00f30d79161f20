use windlass_engine::fleet::HeldLock;
use windlass_engine::{AppSummary, CanaryPlace, CanaryRunStatus, RevisionSummary};
use windlass_manifest::ObjectId;
use windlass_plan::{App, Failure, Promotion, SoakTrouble};

use super::*;

const NOW: i64 = 100;

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn report(state: Reported, second: i64) -> Report {
    Report { state, commit: Some("c0ffee".into()), since: time(second), explanation: "why".to_owned().into() }
}

/// Revision 2, which has begun at second 50.
fn revision(outcome: RevisionOutcome) -> RevisionSummary {
    let (user, commit, author, subject, approved_by, rollback_to, current, images, changed_images) = Default::default();
    let failure = Failure { explanation: "it broke".to_owned().into(), at: None };
    RevisionSummary {
        revision: 2,
        started: time(50),
        outcome,
        failure: (outcome == RevisionOutcome::Failed).then_some(failure),
        user,
        commit,
        author,
        subject,
        approved_by,
        rollback_to,
        current,
        images,
        changed_images,
    }
}

fn deployment(words: &[&str]) -> Deployment {
    let mut it = Deployment::bare(AppSummary {
        app: App::new("shop", "shop").unwrap(),
        state: State::Deployed,
        revision: Some(1),
        outcome: None,
        pending_revision: None,
        pending_outcome: None,
        updated: None,
        object_count: 0,
        suspended: None,
        project: None,
        agent: None,
        project_contexts: [].into(),
        included: None,
    });
    for word in words {
        match *word {
            "deleting" => it.summary.state = State::Deleting,
            "locked" => it.lock = Some(HeldLock { holder: None, wave: None }),
            "pending" => it.pending = Some(revision(RevisionOutcome::Unfinished)),
            "failed" => it.pending = Some(revision(RevisionOutcome::Failed)),
            "rolled-back" => it.rolled_back = Some(revision(RevisionOutcome::Failed)),
            "suspended" => it.summary.suspended = Some(Suspension { by: "admin".into(), reason: None, since: time(0) }),
            "refused-before" => it.report = Some(report(Reported::Refused, 40)),
            "refused" => it.report = Some(report(Reported::Refused, 60)),
            "held" => it.report = Some(report(Reported::Held, 60)),
            "withdrawn" => {
                let place = CanaryPlace { started: time(50), steps: Vec::new() };
                it.canary = Some(CanaryRunStatus { withdrawn: Some("errors".into()), deployments: Vec::new(), place });
            }
            "broken" => it.is_broken = true,
            _ => {}
        }
    }
    it
}

/// The standing of an app with the facts that `words` name.
fn standing(words: &str) -> Standing {
    with_facts(words, |facts| Standing::of(facts, time(NOW)))
}

fn with_facts<T>(words: &str, judge: impl Fn(&Facts) -> T) -> T {
    let words: Vec<_> = words.split(' ').collect();
    let has = |word| words.contains(&word);
    let deployment = deployment(&words);
    let gate = WaitingRelease {
        id: "1f".into(),
        is_remainder: false,
        healthy_since: None,
        trouble: has("trouble").then(|| SoakTrouble { message: "it is down".into(), is_rollback: false }),
        revision: 2,
        target: None,
        stage: 2,
        commit: None,
        since: time(0),
        is_of_agent: has("agent"),
        needs_approval: has("manual"),
        soaks_until: has("soak").then(|| time(NOW + 1)),
        approval: has("approved").then(|| Promotion { by: "admin".into(), at: time(0), skips_soak: has("full") }),
    };
    let (waiting, refusal) = (report(Reported::Waiting, 60), report(Reported::Refused, 60));
    let object = ObjectId::new("", "ConfigMap", "shop", "flags");
    let drift = [Drift { object, path: Some("data.a".into()), is_deleted: false, changed_by: vec!["vi".into()] }];
    let facts = Facts {
        deployment: (!has("absent")).then_some(&deployment),
        gate: has("gate").then_some(&gate),
        bulletin: has("behind").then_some(&waiting),
        bad_commit: has("bad-commit").then_some(&refusal),
        drift: if has("drift") { &drift } else { &[] },
    };
    judge(&facts)
}

#[test]
fn what_the_agent_has_found_since_holds_its_release() {
    for (facts, hold) in [
        ("gate agent drift", None),
        ("gate suspended", None),
        ("gate agent behind", Some("commit c0ffee waits: why")),
        ("gate agent refused", Some("the agent has refused commit c0ffee: why")),
    ] {
        assert_eq!(with_facts(facts, Standing::hold_on_gate).as_deref(), hold, "{facts}");
    }
}

#[test]
fn the_most_telling_fact_wins() {
    for (facts, sync, cause) in [
        ("absent", Sync::NotDeployed, ""),
        ("deployed", Sync::Synced, ""),
        ("locked", Sync::Synced, ""),
        ("drift", Sync::Drifted, "ConfigMap/flags: data.a was changed by vi"),
        ("deleting locked", Sync::Deleting, ""),
        ("deleting suspended", Sync::Unfinished, "its deletion is unfinished"),
        ("pending", Sync::Unfinished, "revision 2 is unfinished, and no run is at work on it"),
        ("pending locked suspended", Sync::Releasing, "revision 2 is being applied"),
        ("pending locked refused-before", Sync::Releasing, "revision 2 is being applied"),
        ("pending locked refused", Sync::Refused, "the agent has refused commit c0ffee: why"),
        ("failed behind", Sync::Failed, "revision 2 has failed: it broke"),
        ("failed withdrawn", Sync::Withdrawn, "the canary of revision 2 was withdrawn: errors"),
        ("rolled-back drift", Sync::RolledBack, "revision 2 has failed, and was rolled back: it broke"),
        ("suspended refused drift", Sync::Suspended, "suspended by admin since 1970-01-01T00:00:00Z"),
        ("absent bad-commit", Sync::Refused, "the agent has refused commit c0ffee: why"),
        ("held drift", Sync::OutOfSync, "commit c0ffee differs: why"),
        ("behind gate manual", Sync::Waiting, "commit c0ffee waits: why"),
        ("absent gate manual soak", Sync::AwaitingApproval, "revision 2 needs an approval for stage 2 (release 1f)"),
        (
            "gate manual approved soak",
            Sync::Soaking,
            "revision 2 soaks until 1970-01-01T00:01:41Z (release 1f, approved by admin)",
        ),
        (
            "gate soak approved full agent",
            Sync::Waiting,
            "revision 2 waits for the agent (release 1f, approved by admin)",
        ),
        (
            "gate manual approved",
            Sync::OutOfSync,
            "revision 2 may go on with the next apply (release 1f, approved by admin)",
        ),
        ("gate soak trouble", Sync::Soaking, "revision 2 cannot soak: it is down (release 1f)"),
        ("gate soak drift", Sync::Drifted, "ConfigMap/flags: data.a was changed by vi"),
        ("gate manual failed", Sync::Failed, "revision 2 has failed: it broke"),
    ] {
        let found = standing(facts);
        assert_eq!((found.sync, found.cause.unwrap_or_default().message.as_str()), (sync, cause), "{facts}");
    }
}

#[test]
fn an_app_on_its_way_is_not_ailing() {
    for (health, words, want) in [
        (Status::Suspended, &["broken"][..], false),
        (Status::Progressing, &[], false),
        (Status::Progressing, &["broken"], true),
        (Status::Progressing, &["broken", "pending"], true),
        (Status::Progressing, &["broken", "pending", "locked"], false),
        (Status::Degraded, &["pending", "locked"], true),
    ] {
        let mut deployment = deployment(words);
        deployment.health = health;
        assert_eq!(is_ailing(&deployment), want, "{health} {words:?}");
    }
}
