//! A plan in words: each step, and under it the fields that change.

use similar::{ChangeTag, TextDiff};
use windlass_manifest::{Node, yaml};
use windlass_plan::{Action, ChangeDocument, Goal, HIDDEN, Phase, PlanDocument, RuleAction, RuleChange, StepDocument};

use crate::fold::{self, Detail};
use crate::{Line, name};

const LONGEST_INLINE: usize = 100;
/// How many lines of one added or removed value are shown. `diff` shows them all.
const MOST_LINES: usize = 30;

pub fn title(name: &str, plan: &PlanDocument) -> String {
    format!("{name} -> context {}, namespace {}", plan.cluster.context, plan.app.namespace)
}

pub fn wave_name(phase: Phase, wave: i64) -> String {
    let phase = match phase {
        Phase::Mirror => "Mirrors".into(),
        Phase::SyncFail => "SyncFail, only if a step fails".into(),
        _ => phase.to_string(),
    };
    if wave == 0 { phase } else { format!("{phase}, wave {wave}") }
}

pub fn summary(plan: &PlanDocument) -> String {
    let count = |action| plan.summary.get(&action).copied().unwrap_or(0);
    let unverified =
        plan.steps.iter().filter(|step| step.unverified.is_some() && step.action != Action::Unknown).count();
    let changed_rules = plan.health_rules.changes.len();
    let mut text = if changed_rules > 0 || plan.summary.keys().any(|action| *action != Action::Unchanged) {
        let mut counts: Vec<_> =
            plan.summary.iter().map(|(action, count)| format!("{count} {}", verb(*action, plan.goal))).collect();
        match changed_rules {
            0 => {}
            1 => counts.insert(0, "1 health rule".into()),
            _ => counts.insert(0, format!("{changed_rules} health rules")),
        }
        format!("Plan: {}.", counts.join(", "))
    } else if plan.goal != Goal::Apply {
        "No objects are left; only the app's record goes.".into()
    } else {
        let left = plan.unchanged.len();
        let matching = count(Action::Unchanged).saturating_sub(left);
        let objects = if matching == 1 { "object matches" } else { "objects match" };
        match left {
            0 => format!("No changes. {matching} {objects} the cluster."),
            1 => format!("No changes. {matching} {objects} the cluster, and 1 stays as noted."),
            _ => format!("No changes. {matching} {objects} the cluster, and {left} stay as noted."),
        }
    };
    if unverified > 0 {
        text += &format!(" The server could not verify {unverified} of these.");
    }
    if let Some(canary) = &plan.canary {
        text += crate::canary::plan_summary(canary);
    } else if let Some(number) = plan.resumes_revision
        && plan.only.is_empty()
    {
        text += &if plan.resumed_revision_failed {
            format!(" Revision {number} has failed; an apply tries it again.")
        } else {
            format!(" Revision {number} is unfinished; an apply finishes it.")
        };
    }
    text
}

pub fn verb(action: Action, goal: Goal) -> &'static str {
    match action {
        Action::Create => "create",
        Action::Update => "update",
        Action::Adopt => "adopt",
        Action::Replace => "replace",
        Action::Hook => "hook",
        Action::Delete if goal == Goal::Apply => "prune",
        Action::Delete => "delete",
        Action::Release => "release",
        Action::Unknown => "unknown",
        Action::Unchanged => "unchanged",
    }
}

/// Whether there is anything to show beside the summary.
pub fn has_lines(plan: &PlanDocument) -> bool {
    !(plan.steps.is_empty()
        && plan.unchanged.is_empty()
        && plan.health_rules.changes.is_empty()
        && plan.canary.is_none())
}

pub fn lines(plan: &PlanDocument, detail: Detail) -> Vec<Line> {
    let mut fields = fold::fields(plan, detail).into_iter();
    let steps: Vec<_> = plan.steps.iter().map(|step| (name(&step.id, &plan.app), step)).collect();
    let width = steps.iter().map(|(name, _)| name.chars().count()).filter(|width| *width <= 50).max().unwrap_or(0);
    let waves = steps.chunk_by(|(_, a), (_, b)| (a.phase, a.wave) == (b.phase, b.wave) || a.phase == Phase::SyncFail);
    let waves: Vec<_> = waves.collect();
    let mut lines: Vec<_> = plan.health_rules.changes.iter().map(rule_line).collect();
    lines.extend(crate::canary::plan_lines(plan));
    let last_pre_sync = waves.iter().rposition(|wave| wave[0].1.phase == Phase::PreSync);
    let first_with_hook = waves.iter().position(|wave| wave.iter().any(|(_, step)| step.action == Action::Hook));
    for (index, wave) in waves.iter().enumerate() {
        let first = wave[0].1;
        if (waves.len() > 1 && plan.goal != Goal::Forget) || plan.canary.is_some() || first.action == Action::Hook {
            lines.push(Line::quiet(0, wave_name(first.phase, first.wave)));
        }
        for (name, step) in *wave {
            step_lines(&format!("{name:width$}"), step, fields.next().unwrap_or_default(), plan.goal, &mut lines);
        }
        if plan.looks_again && Some(index) == last_pre_sync.or(first_with_hook) {
            lines.push(Line::quiet(
                1,
                "afterwards, what the hooks have changed in the app's objects is put back".into(),
            ));
        }
    }
    for step in &plan.unchanged {
        step_lines(
            &format!("{:width$}", name(&step.id, &plan.app)),
            step,
            fields.next().unwrap_or_default(),
            plan.goal,
            &mut lines,
        );
    }
    lines
}

fn rule_line(change: &RuleChange) -> Line {
    let (sign, what) = match change.action {
        RuleAction::Add => ('+', "added"),
        RuleAction::Change => ('~', "changed"),
        RuleAction::Remove => ('-', "removed"),
    };
    Line::new(sign, 1, format!("the health rule for {} is {what}", change.kind))
}

fn step_lines(name: &str, step: &StepDocument, fields: Vec<Line>, goal: Goal, lines: &mut Vec<Line>) {
    let sign = match step.action {
        Action::Create => '+',
        Action::Update | Action::Adopt | Action::Release => '~',
        Action::Replace => '!',
        Action::Hook => '>',
        Action::Delete => '-',
        Action::Unknown => '?',
        Action::Unchanged => ' ',
    };
    let restarts = if step.restarts_pods { "; restarts pods" } else { "" };
    let keeps = if step.action == Action::Release { ", and leave it running" } else { "" };
    lines.push(Line::new(sign, 1, format!("{name}  {}{keeps}{restarts}", verb(step.action, goal))));
    lines.extend(fields);
    let repairs = step.repairs.iter().map(|repair| format!("repair: {repair}"));
    let unverified = step.unverified.iter().map(|why| format!("unverified: {why}"));
    lines.extend(step.notes.iter().cloned().chain(repairs).chain(unverified).map(|note| Line::quiet(2, note)));
}

pub(crate) fn change_lines(change: &ChangeDocument, lines: &mut Vec<Line>) {
    let managers = change.changed_by.join(", ");
    let cause = match (change.drift, managers.is_empty()) {
        (true, false) => format!("  (drift: changed by {managers})"),
        (true, true) => "  (drift)".into(),
        (false, false) => format!("  (also set by {managers})"),
        (false, true) => String::new(),
    };
    let head = |sign, value: &str| Line::new(sign, 2, format!("{}:{value}{cause}", change.path));
    match (&change.old, &change.new) {
        // They differ only in what is masked.
        (Some(old), Some(new)) if old == new => lines.push(head('~', &format!(" changed {HIDDEN}"))),
        (Some(old), Some(new)) => match inline(old).zip(inline(new)) {
            Some((old, new)) => lines.push(head('~', &format!(" {old} -> {new}"))),
            None => {
                lines.push(head('~', ""));
                line_diff(&block(old), &block(new), lines);
            }
        },
        (old, new) => {
            let Some((sign, value)) = old.as_ref().map(|old| ('-', old)).or(new.as_ref().map(|new| ('+', new))) else {
                return;
            };
            let Some(value) = inline(value) else {
                lines.push(head(sign, ""));
                return whole_block(sign, &block(value), lines);
            };
            lines.push(head(sign, &format!(" {value}")));
        }
    }
}

/// The value on one line, quoted where it could be mistaken for another. The result is `None` if it needs more lines.
fn inline(value: &Node) -> Option<String> {
    let json = value.to_json();
    match value.as_str() {
        Some(text) if text.trim_end().contains('\n') => None,
        Some(text) => {
            let is_plain = json.len() == text.len() + 2 && !text.is_empty() && !text.contains(' ');
            Some(if is_plain && serde_json::from_str::<Node>(text).is_err() { text.into() } else { json })
        }
        None => Some(json).filter(|json| json.len() <= LONGEST_INLINE),
    }
}

fn block(value: &Node) -> String {
    value.as_str().map_or_else(|| yaml::write_all(std::slice::from_ref(value)), String::from)
}

fn whole_block(sign: char, text: &str, lines: &mut Vec<Line>) {
    lines.extend(text.lines().take(MOST_LINES).map(|line| Line::new(sign, 3, line.into())));
    if let Some(more) = text.lines().count().checked_sub(MOST_LINES).filter(|more| *more > 0) {
        lines.push(Line::quiet(3, format!("({more} more lines; `windlass diff` shows them)")));
    }
}

fn line_diff(old: &str, new: &str, lines: &mut Vec<Line>) {
    let diff = TextDiff::from_lines(old, new);
    for group in diff.grouped_ops(2) {
        if let Some(start) = group.first().map(|op| op.new_range().start).filter(|start| *start > 0) {
            lines.push(Line::quiet(3, format!("(line {})", start + 1)));
        }
        for change in group.iter().flat_map(|op| diff.iter_changes(op)) {
            let text = change.value().trim_end_matches('\n').to_owned();
            lines.push(match change.tag() {
                ChangeTag::Equal => Line::quiet(3, text),
                ChangeTag::Delete => Line::new('-', 3, text),
                ChangeTag::Insert => Line::new('+', 3, text),
            });
        }
    }
}
