//! A project's plan, and the results of its run, in words.

use windlass_deploy::{HeldEntry, Outcome, ProjectDocument, UnitOutcome, UnitResult};
use windlass_plan::shell_word;
use windlass_words::project::{self, entry_summary, has_stages, summary};
use windlass_words::{Detail, plan::has_lines};

use super::terminal::{BAD, NOTABLE, STRONG, paint, printable};
use super::{plan, table};

pub fn text(document: &ProjectDocument, detail: Detail) -> String {
    let mut text = String::new();
    for stage in document.plans.chunk_by(|a, b| a.stage == b.stage) {
        if has_stages(document) {
            text += &format!("{}\n", paint(STRONG.underline(), format!("Stage {}", stage[0].stage)));
        }
        for entry in stage {
            text += &match &entry.plan {
                Some(plan) if has_lines(plan) => {
                    let gate = project::gate(entry).map(|gate| paint(NOTABLE, gate) + "\n");
                    plan::text_as(&entry.name(), plan, detail) + &gate.unwrap_or_default() + "\n"
                }
                Some(_) => format!("{}: {}\n", paint(STRONG, entry.name()), entry_summary(entry)),
                None => format!("{}: {}\n", paint(STRONG, entry.name()), paint(BAD, entry_summary(entry))),
            };
        }
    }
    for HeldEntry { app, target, reason } in &document.held {
        let name = target.as_ref().map_or_else(|| app.clone(), |target| format!("{app}/{target}"));
        text += &format!("{}: Held, since {}.\n", paint(STRONG, name), printable(reason));
    }
    format!("{text}{}\n", summary(document))
}

/// A table of how each unit has fared. It is empty if there was nothing to do anywhere.
pub fn results(results: &[UnitResult]) -> String {
    if results.iter().all(|result| result.outcome == UnitOutcome::Ran(Outcome::Succeeded) && !result.has_changed) {
        return String::new();
    }
    let row = |result: &UnitResult| {
        [
            result.stage.to_string(),
            result.app.clone(),
            result.target.clone().unwrap_or("-".into()),
            project::result(result),
        ]
    };
    let mut text = format!("\n{}", table::aligned(["STAGE", "APP", "TARGET", "RESULT"], results.iter().map(row)));
    if let Some(UnitResult { app, target, release: Some(id), .. }) = results.iter().find(|it| it.awaits_approval) {
        let target =
            target.as_ref().map(|target| format!(" --target {}", printable(shell_word(target)))).unwrap_or_default();
        text += &format!(
            "{}: `windlass promote {app}{target} --release {}` approves that release\n",
            paint(STRONG, "hint"),
            printable(id)
        );
    } else if results.iter().any(|result| matches!(result.outcome, UnitOutcome::NotStarted { .. })) {
        text += &format!("{}: once that is mended, the same command goes on from here\n", paint(STRONG, "hint"));
    }
    text
}
