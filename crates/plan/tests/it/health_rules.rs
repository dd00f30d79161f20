//! What users' health rules change in a plan, and in the record.

use windlass_health::{Check, Code, HealthRules, Rule};
use windlass_plan::{Goal, Manifests, Options, Plan, Wait};

use crate::Cluster;
use crate::cluster::changes;
use crate::objects::manifests;

const OBJECTS: [&str; 2] = ["ConfigMap/check hook=PreSync", "ConfigMap/settings"];

fn rules(status: &str, line: u32) -> HealthRules {
    let text = format!("return {{status = '{status}'}}").into();
    let code = Code { text, file: "windlass.yaml".into(), line, is_folded: false };
    vec![Rule::new("/ConfigMap".into(), Check::Lua(code)).unwrap()].into()
}

fn plan(cluster: &Cluster, health_rules: HealthRules) -> Plan {
    let (plan, errors) =
        cluster.try_plan(&Manifests { health_rules, ..manifests(&OBJECTS) }, Goal::Apply, Options::default());
    assert_eq!(errors, []);
    plan
}

#[test]
fn a_kind_with_a_rule_is_waited_for() {
    let waits = |rules| plan(&Cluster::default(), rules).steps().map(|step| step.wait).collect::<Vec<_>>();
    assert_eq!(waits(HealthRules::default()), [Wait::Nothing, Wait::Nothing]);
    assert_eq!(waits(rules("Healthy", 1)), [Wait::Outcome, Wait::Health]);
}

#[test]
fn changed_rules_are_stored_in_the_newest_revision() {
    let mut cluster = Cluster::with(&OBJECTS);
    for (rules, needs_writing) in [
        (HealthRules::default(), false),
        (rules("Healthy", 1), true),
        (rules("Healthy", 9), false),
        (rules("Suspended", 9), true),
        (HealthRules::default(), true),
    ] {
        let plan = plan(&cluster, rules.clone());
        assert_eq!((plan.needs_writing(), plan.begins_revision(), changes(&plan)), (needs_writing, false, "".into()));
        cluster.execute(&plan);
        assert_eq!(cluster.record.health_rules(), rules);
        assert_eq!(cluster.record.kept().count(), 1);
    }
}

#[test]
fn a_mended_rule_resumes_the_pending_revision() {
    let mut cluster = Cluster::default();
    cluster.execute_until(&plan(&cluster, rules("Degraded", 1)), "settings");
    let resumed = plan(&cluster, rules("Healthy", 1));
    assert_eq!((resumed.begins_revision(), changes(&resumed)), (false, "Create settings".into()));
    assert_eq!(resumed.record_update.record().health_rules(), rules("Healthy", 1));
}
