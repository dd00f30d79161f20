//! Makes the order of a reading's apps one without cycles, and without the entries that are no apps.

use std::collections::BTreeSet;

use windlass_manifest::Diagnostic;

use crate::App;

/// Leaves out the apps for which `stays` does not hold. Whoever has waited for one waits for what that has waited for.
/// An app in a cycle gets a problem.
pub fn settle(mut apps: Vec<App>, stays: impl Fn(usize, &App) -> bool) -> Vec<App> {
    let finished = break_cycles(&mut apps);
    let mut new_indexes = vec![None; apps.len()];
    let staying = (0..apps.len()).filter(|index| stays(*index, &apps[*index]));
    for (new_index, index) in staying.enumerate() {
        new_indexes[index] = Some(new_index);
    }
    let mut waits = vec![BTreeSet::new(); apps.len()];
    for index in finished {
        let mut own = BTreeSet::new();
        for &earlier in &apps[index].after {
            match new_indexes[earlier] {
                Some(new_index) => own.extend([new_index]),
                None => own.extend(&waits[earlier]),
            }
        }
        waits[index] = own;
    }
    let all = apps.into_iter().zip(waits).zip(new_indexes).filter(|(_, new_index)| new_index.is_some());
    all.map(|((app, after), _)| App { after: after.into_iter().collect(), ..app }).collect()
}

/// Removes each wait that closes a cycle. It returns the indexes, each after those that it still waits for.
///
/// The walk keeps its own stack, since chains may be long.
fn break_cycles(apps: &mut [App]) -> Vec<usize> {
    let mut finished = Vec::new();
    let mut is_on_path: Vec<Option<bool>> = vec![None; apps.len()];
    for start in 0..apps.len() {
        let mut path = Vec::from_iter(is_on_path[start].is_none().then_some((start, 0)));
        while let Some(&(index, next)) = path.last() {
            let earlier = apps[index].after.get(next).copied();
            is_on_path[index] = Some(earlier.is_some());
            match earlier.map(|earlier| (earlier, is_on_path[earlier])) {
                None => finished.extend(path.pop().map(|(index, _)| index)),
                Some((earlier, None)) => path.push((earlier, 0)),
                Some((_, Some(false))) => {
                    path.pop();
                    path.push((index, next + 1));
                }
                Some((earlier, Some(true))) => {
                    let circle = path.iter().map(|(index, _)| *index).skip_while(|index| *index != earlier);
                    let names: Vec<_> = circle.chain([earlier]).map(|index| apps[index].from.to_string()).collect();
                    let problem = Diagnostic::error(format!("these wait for one another: {}", names.join(" -> ")));
                    apps[index].problems.push(problem.hint("remove one of these dependencies"));
                    apps[index].after.remove(next);
                }
            }
        }
    }
    finished
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_lead_past_what_is_left_out_and_a_cycle_is_a_problem() {
        for (waits, left_out, want) in [
            (vec![vec![], vec![0], vec![1]], 1, "[] [0]"),
            (vec![vec![2], vec![], vec![1, 3], vec![]], 2, "[1, 2] [] []"),
            (vec![vec![1], vec![0], vec![0]], 9, "[1] []! [0]"),
            (vec![vec![0]], 9, "[]!"),
        ] {
            let apps = waits.iter().map(|after| App { after: after.clone(), ..App::default() }).collect();
            let show = |app: &App| format!("{:?}{}", app.after, "!".repeat(app.problems.len()));
            let shown: Vec<_> = settle(apps, |index, _| index != left_out).iter().map(show).collect();
            assert_eq!(shown.join(" "), want, "{waits:?}");
        }
    }
}
