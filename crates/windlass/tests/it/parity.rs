//! One table of projects gives the same cluster, refusals and warnings through `apply` and through the agent.
//!
//! The rows that end in the same way are joined into one project, so that one run and one agent serve them all. Each
//! front end has namespaces of its own.

mod rows;
mod side;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};

use rows::{Ending, Row};
use serde_json::Value;
use side::{Remark, Side};

use crate::agent::rig::Agent;
use crate::fixtures::items;
use crate::support::{Outcome, eventually, signal};

#[test]
fn projects_that_are_applied() {
    let rows = rows::ending_in(Ending::Applied);
    let by_apply = Side::new(&rows);
    let by_agent = Side::new(&rows);
    let mut agent = None;
    let mut events = Vec::new();
    // To move an object, `apply` needs a flag and the agent needs none.
    for (commit, flags) in ["", "--take-over"].into_iter().enumerate() {
        let pushed = by_agent.commit(commit);
        let agent = agent.get_or_insert_with(|| by_agent.start_agent());
        by_apply.commit(commit);
        events.extend(by_apply.apply().args(flags).succeeds().json_lines());
        agent.says("NewCommit", &pushed);
        wait_until_all_are_judged(agent, &events);

        assert_same_remarks(&rows, commit, &by_apply.remarks_of_apply(&events), &by_agent.remarks_of_agent(agent));
        for side in [&by_apply, &by_agent] {
            assert_objects(side, &rows, commit);
            if commit == 0 {
                side.assert_order_of_writes();
            }
        }
        assert_same_cluster(&by_apply, &by_agent);
    }
}

/// `apply` writes nothing if any app is refused, while the agent goes on with the other apps.
#[test]
fn projects_that_are_refused() {
    let rows = rows::ending_in(Ending::Refused);
    let by_apply = Side::new(&rows);
    let by_agent = Side::new(&rows);
    by_agent.commit(0);
    let agent = by_agent.start_agent();
    by_apply.commit(0);
    let events = by_apply.apply().fails().json_lines();
    wait_until_all_are_judged(&agent, &events);

    assert_same_remarks(&rows, 0, &by_apply.remarks_of_apply(&events), &by_agent.remarks_of_agent(&agent));
    assert_eq!(by_apply.cluster().into_keys().collect::<Vec<_>>(), [""; 0]);
    assert_objects(&by_agent, &rows, 0);
    let recorded = by_agent.apps_with_a_record();
    assert_eq!(recorded, agent.apps("synced").into_iter().collect(), "a refused app has no record");
}

#[test]
fn projects_that_are_held_up() {
    let rows = rows::ending_in(Ending::HeldUp);
    let by_apply = Side::new(&rows);
    let by_agent = Side::new(&rows);
    by_agent.commit(0);
    let agent = by_agent.start_agent();
    by_apply.commit(0);
    let mut apply = by_apply.apply().spawn();
    let mut lines = BufReader::new(apply.stdout.take().unwrap()).lines();
    let mut events: Vec<Value> = Vec::new();
    while events.last().is_none_or(|event| event["event"] != "warning") {
        events.push(serde_json::from_str(&lines.next().expect("the run ended without a warning").unwrap()).unwrap());
    }
    signal("INT", &apply.id().to_string());
    Outcome::of(apply).exits(1);

    agent.says("Warning", "is held up");
    assert_same_remarks(&rows, 0, &by_apply.remarks_of_apply(&events), &by_agent.remarks_of_agent(&agent));
    assert_eq!(agent.stop(), Some(0));
    assert_objects(&by_agent, &rows, 0);
    assert_same_cluster(&by_apply, &by_agent);
}

/// Waits until the agent has a verdict on each unit that `apply` has planned.
#[track_caller]
fn wait_until_all_are_judged(agent: &Agent, events_of_apply: &[Value]) {
    let count = items(&events_of_apply[0]["plan"]["plans"]).count();
    eventually("the agent has a verdict on every app", || {
        let metrics = agent.get("/metrics").1;
        let states = metrics.lines().filter(|line| line.starts_with("windlass_app_state{"));
        (states.filter(|line| !line.contains(r#"state="waiting""#)).count() == count).then_some(())
    });
}

/// Requires that `apply` has made just the remarks that the rows expect up to this commit, and the agent the same.
#[track_caller]
fn assert_same_remarks(rows: &[Row], commit: usize, of_apply: &BTreeSet<Remark>, of_agent: &BTreeSet<Remark>) {
    let mut expected: Vec<&str> = Vec::new();
    for row in rows {
        expected.extend(row.commits.iter().take(commit + 1).flat_map(|commit| commit.remarks));
    }
    for words in &expected {
        assert!(of_apply.iter().any(|remark| remark.starts_with(words)), "no {words:?} in {of_apply:#?}");
    }
    assert_eq!(of_apply.len(), expected.len(), "{of_apply:#?}");
    let only_apply: Vec<_> = of_apply.difference(of_agent).collect();
    let only_agent: Vec<_> = of_agent.difference(of_apply).collect();
    assert!(of_apply == of_agent, "only apply says {only_apply:#?}\nonly the agent says {only_agent:#?}");
}

/// Requires just the objects that the rows expect after this commit, each with its owners.
#[track_caller]
fn assert_objects(side: &Side, rows: &[Row], commit: usize) {
    let expected = rows::objects_after(rows, commit);
    let found = side.owners();
    let missing: Vec<_> = expected.difference(&found).collect();
    let unexpected: Vec<_> = found.difference(&expected).collect();
    assert!(found == expected, "after commit {commit}\nmissing: {missing:#?}\nunexpected: {unexpected:#?}");
}

#[track_caller]
fn assert_same_cluster(by_apply: &Side, by_agent: &Side) {
    let of_apply = by_apply.cluster();
    let of_agent = by_agent.cluster();
    assert_eq!(Vec::from_iter(of_apply.keys()), Vec::from_iter(of_agent.keys()), "by apply, and by the agent");
    for (name, object) in &of_apply {
        assert!(*object == of_agent[name], "{name} differs\nby apply:     {object}\nby the agent: {}", of_agent[name]);
    }
}
