//! Shortens the changed fields of a plan that is too long to read. No step and no note is ever left out.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use windlass_plan::{ChangeDocument, PlanDocument, StepDocument};

use crate::Line;
use crate::plan::change_lines;

/// A plan whose fields take more lines than this is folded.
const MOST_LINES: usize = 300;
/// The lines that a step keeps, however many steps there are.
const LEAST_LINES: usize = 3;
/// Fewer siblings than this are not folded into one line.
const LEAST_SIBLINGS: usize = 3;
const SCHEMA: &str = ".schema";

/// How much of each step is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    /// No field.
    Summary,
    /// Every field of a short plan. A long one loses the schemas of CRDs, then its largest groups of siblings, and
    /// then the ends of its longest steps.
    #[default]
    Folded,
    Full,
}

/// One changed field, or the line that stands for several.
enum Field<'a> {
    Whole(&'a ChangeDocument),
    Folded(Line),
}

/// The lines of the fields of each step, the unchanged ones last.
pub(crate) fn fields(plan: &PlanDocument, detail: Detail) -> Vec<Vec<Line>> {
    let steps = || plan.steps.iter().chain(&plan.unchanged);
    if detail == Detail::Summary {
        return Vec::new();
    }
    let whole: Vec<_> = steps().map(|step| lines_of(&Vec::from_iter(step.changes.iter().map(Field::Whole)))).collect();
    if detail == Detail::Full || room_in(&whole).is_none() {
        return whole;
    }
    let fields: Vec<_> = steps().map(without_schemas).collect();
    let mut folded: Vec<_> = fields.iter().map(|fields| lines_of(fields)).collect();
    if let Some(room) = room_in(&folded) {
        folded = fields.into_iter().map(|fields| lines_of(&without_siblings(fields, room))).collect();
    }
    if let Some(room) = room_in(&folded) {
        for lines in folded.iter_mut().filter(|lines| lines.len() > room + 1) {
            cut(lines, room);
        }
    }
    folded
}

/// How many lines each step may keep. It is `None` if all fit as they are.
fn room_in(steps: &[Vec<Line>]) -> Option<usize> {
    let fits = |room: &usize| steps.iter().map(|lines| lines.len().min(*room)).sum::<usize>() <= MOST_LINES;
    (!fits(&usize::MAX)).then(|| (LEAST_LINES..MOST_LINES).take_while(fits).last().unwrap_or(LEAST_LINES))
}

fn lines_of(fields: &[Field]) -> Vec<Line> {
    let mut lines = Vec::new();
    for field in fields {
        match field {
            Field::Whole(change) => change_lines(change, &mut lines),
            Field::Folded(line) => lines.push(line.clone()),
        }
    }
    lines
}

/// The line that counts the changes below `path`.
fn counted<'a>(path: &str, changes: impl Iterator<Item = &'a ChangeDocument> + Clone) -> Field<'a> {
    let count = |sides| changes.clone().filter(|it| (it.old.is_some(), it.new.is_some()) == sides).count();
    let counts = [(count((false, true)), "added"), (count((true, true)), "changed"), (count((true, false)), "removed")];
    let counts: Vec<_> = counts.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")).collect();
    Field::Folded(Line::new('~', 2, format!("{path}: {} (folded)", counts.join(", "))))
}

/// The fields of a step, with one line for the schema of each version if it is a CRD.
fn without_schemas(step: &StepDocument) -> Vec<Field<'_>> {
    let is_crd = step.id.is("apiextensions.k8s.io", "CustomResourceDefinition");
    let schema_of = |change: &ChangeDocument| {
        let end = change.path.find(SCHEMA).filter(|_| is_crd && change.path.starts_with("spec.versions"))?;
        Some(change.path[..end + SCHEMA.len()].to_owned())
    };
    let chunks = step.changes.chunk_by(|a, b| schema_of(a).is_some() && schema_of(a) == schema_of(b));
    chunks
        .map(|changes| match schema_of(&changes[0]) {
            Some(schema) => counted(&schema, changes.iter()),
            None => Field::Whole(&changes[0]),
        })
        .collect()
}

/// Folds the largest groups of siblings until `room` fields are left, so that the rare change stays in sight.
///
/// Siblings have the same path but for one part, as `env[A].value` and `env[B].value` do. An image is never folded.
fn without_siblings(fields: Vec<Field<'_>>, room: usize) -> Vec<Field<'_>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, field) in fields.iter().enumerate() {
        if let Field::Whole(change) = *field
            && !change.path.ends_with(".image")
        {
            for ends in part_ends(&change.path).windows(2) {
                groups.entry((&change.path[..ends[0]], &change.path[ends[1]..])).or_default().push((index, change));
            }
        }
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, siblings)| Reverse(siblings.len()));

    let mut left = fields.len();
    let mut fields: Vec<_> = fields.into_iter().map(Some).collect();
    for ((parent, _), mut siblings) in groups {
        siblings.retain(|(index, _)| matches!(fields[*index], Some(Field::Whole(_))));
        if left > room && siblings.len() >= LEAST_SIBLINGS {
            siblings.iter().for_each(|(index, _)| fields[*index] = None);
            fields[siblings[0].0] = Some(counted(parent, siblings.iter().map(|(_, change)| *change)));
            left -= siblings.len() - 1;
        }
    }
    fields.into_iter().flatten().collect()
}

/// Where each part of a path ends. A dot within brackets belongs to a name.
fn part_ends(path: &str) -> Vec<usize> {
    let (mut ends, mut is_in_brackets) = (Vec::new(), false);
    for (index, sign) in path.char_indices() {
        if index > 0 && !is_in_brackets && matches!(sign, '.' | '[') {
            ends.push(index);
        }
        is_in_brackets = sign == '[' || (is_in_brackets && sign != ']');
    }
    ends.push(path.len());
    ends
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
    fn the_largest_group_of_siblings_folds_first_and_the_rare_change_stays() {
        let env = (0..400).map(|index| format!("spec.containers[web].env[é.{index}].value"));
        let rare = ["env[é.0].valueFrom", "image", "securityContext.privileged"];
        let rare = rare.map(|end| format!("spec.containers[web].{end}"));
        let step = ("apps", "Deployment", Vec::from_iter(env.chain(rare.clone()).chain(paths("metadata.labels", 5))));
        let folded = texts(&plan(&[step.clone(), step]), Detail::Folded);
        assert_eq!(folded[1], "spec.containers[web].env: 400 changed (folded)");
        assert_eq!(folded[2..5], rare.map(|path| format!("{path}: 1 -> 2")));
        assert_eq!(folded.iter().filter(|text| text.starts_with("metadata.labels.f")).count(), 10);
    }

    #[test]
    fn the_longest_steps_are_cut_and_keep_their_images_and_notes() {
        let unrelated = Vec::from_iter((0..1000).map(|index| format!("data.a{index}.b{index}")));
        let large = [unrelated, vec!["spec.containers[web].image".into()]].concat();
        let folded = texts(&plan(&[("apps", "Deployment", large), ("", "Service", paths("spec", 20))]), Detail::Folded);
        assert_eq!(folded[280..283], ["spec.containers[web].image: 1 -> 2", "(721 more lines are folded)", "a note"]);
        assert_eq!(folded.iter().filter(|text| text.starts_with("spec.f")).count(), 20);
    }
}
