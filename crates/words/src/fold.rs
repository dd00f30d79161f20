//! Shortens the changed fields of a plan that is too long to read. No step and no note is ever left out.

use windlass_plan::{ChangeDocument, PlanDocument, StepDocument};

use crate::Line;
use crate::plan::change_lines;

/// A plan whose fields take more lines than this is folded.
const MOST_LINES: usize = 300;
/// The lines that a step keeps, however many steps there are.
const LEAST_LINES: usize = 3;
const SCHEMA: &str = ".schema";

/// How much of each step is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    /// No field.
    Summary,
    /// Every field of a short plan. A long one loses the schemas of CRDs first, and then the ends of its longest steps.
    #[default]
    Folded,
    Full,
}

/// The lines of the fields of each step, the unchanged ones last.
pub(crate) fn fields(plan: &PlanDocument, detail: Detail) -> Vec<Vec<Line>> {
    let steps = || plan.steps.iter().chain(&plan.unchanged);
    if detail == Detail::Summary {
        return Vec::new();
    }
    let count = |steps: &[Vec<Line>]| steps.iter().map(Vec::len).sum::<usize>();
    let whole: Vec<_> = steps().map(|step| lines_of(step.changes.iter())).collect();
    if detail == Detail::Full || count(&whole) <= MOST_LINES {
        return whole;
    }
    let mut folded: Vec<_> = steps().zip(whole).map(|(step, lines)| without_schemas(step).unwrap_or(lines)).collect();
    if count(&folded) > MOST_LINES {
        let fits = |room: &usize| folded.iter().map(|lines| lines.len().min(*room)).sum::<usize>() <= MOST_LINES;
        let room = (LEAST_LINES..MOST_LINES).take_while(fits).last().unwrap_or(LEAST_LINES);
        for lines in folded.iter_mut().filter(|lines| lines.len() > room + 1) {
            cut(lines, room);
        }
    }
    folded
}

fn lines_of<'a>(changes: impl Iterator<Item = &'a ChangeDocument>) -> Vec<Line> {
    let mut lines = Vec::new();
    for change in changes {
        change_lines(change, &mut lines);
    }
    lines
}

/// The fields of a CRD with one line for the schema of each version. It is `None` for any other kind.
fn without_schemas(step: &StepDocument) -> Option<Vec<Line>> {
    if !step.id.is("apiextensions.k8s.io", "CustomResourceDefinition") {
        return None;
    }
    let schema_of = |change: &ChangeDocument| {
        let end = change.path.find(SCHEMA).filter(|_| change.path.starts_with("spec.versions"))?;
        Some(change.path[..end + SCHEMA.len()].to_owned())
    };
    let mut lines = Vec::new();
    for changes in step.changes.chunk_by(|a, b| schema_of(a).is_some() && schema_of(a) == schema_of(b)) {
        let Some(schema) = schema_of(&changes[0]) else {
            lines.extend(lines_of(changes.iter()));
            continue;
        };
        let count =
            |sides: (bool, bool)| changes.iter().filter(|it| (it.old.is_some(), it.new.is_some()) == sides).count();
        let counts =
            [(count((false, true)), "added"), (count((true, true)), "changed"), (count((true, false)), "removed")];
        let counts: Vec<_> = counts.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")).collect();
        lines.push(Line::new('~', 2, format!("{schema}: {} (folded)", counts.join(", "))));
    }
    Some(lines)
}

/// Keeps `room` lines. The names of fields are kept before the lines of their values, and images before all else.
fn cut(lines: &mut Vec<Line>, room: usize) {
    let mut order: Vec<usize> = (0..lines.len()).collect();
    order.sort_by_key(|index| (lines[*index].depth, !lines[*index].text.contains(".image: ")));
    order.truncate(room);
    order.sort_unstable();
    let left_out = lines.len() - room;
    *lines = order.into_iter().map(|index| lines[index].clone()).collect();
    lines.push(Line::quiet(2, format!("({left_out} more lines are folded)")));
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn plan(steps: &[(&str, &str, Vec<String>)]) -> PlanDocument {
        let step = |(group, kind, paths): &(&str, &str, Vec<String>)| {
            let change = |path| json!({"path": path, "old": 1, "new": 2, "drift": false, "changedBy": []});
            json!({
                "action": "update", "group": group, "kind": kind, "namespace": "", "name": "x", "phase": "Sync", "wave": 0,
                "changes": Vec::from_iter(paths.iter().map(change)), "restartsPods": false, "repairs": [], "notes": ["a note"],
            })
        };
        let steps: Vec<Value> = steps.iter().map(step).collect();
        let plan = json!({
            "formatVersion": 1, "goal": "apply", "app": {"name": "a", "namespace": "a"}, "options": {},
            "cluster": {"context": "", "server": ""}, "manifests": {"public": ""}, "secretsPinned": true, "summary": {},
            "steps": steps, "unchanged": [],
        });
        PlanDocument::parse(&plan.to_string()).unwrap()
    }

    fn paths(start: &str, count: usize) -> Vec<String> {
        (0..count).map(|index| format!("{start}.f{index}")).collect()
    }

    fn texts(plan: &PlanDocument, detail: Detail) -> Vec<String> {
        crate::plan::lines(plan, detail).into_iter().map(|line| line.text).collect()
    }

    #[test]
    fn schemas_fold_first_and_only_in_a_long_plan() {
        let crd = |count| {
            let schema = paths("spec.versions[0].schema.openAPIV3Schema", count);
            (
                "apiextensions.k8s.io",
                "CustomResourceDefinition",
                [schema, vec!["spec.versions[0].served".into()]].concat(),
            )
        };
        let short = plan(&[crd(10), ("apps", "Deployment", paths("spec", 200))]);
        assert_eq!(texts(&short, Detail::Folded), texts(&short, Detail::Full));

        let long = plan(&[crd(5000), ("apps", "Deployment", paths("spec", 200))]);
        let folded = texts(&long, Detail::Folded);
        assert_eq!(
            folded[1..4],
            ["spec.versions[0].schema: 5000 changed (folded)", "spec.versions[0].served: 1 -> 2", "a note"]
        );
        assert_eq!(folded.len(), 206);
        assert_eq!(texts(&long, Detail::Full).len(), 5205);
        assert_eq!(texts(&long, Detail::Summary).len(), 4);
    }

    #[test]
    fn the_longest_steps_are_cut_and_keep_their_images_and_notes() {
        let large = [paths("data", 1000), vec!["spec.containers[web].image".into()]].concat();
        let folded = texts(&plan(&[("apps", "Deployment", large), ("", "Service", paths("spec", 20))]), Detail::Folded);
        assert_eq!(folded[280..283], ["spec.containers[web].image: 1 -> 2", "(721 more lines are folded)", "a note"]);
        assert_eq!(folded.iter().filter(|text| text.starts_with("spec.f")).count(), 20);
    }
}
