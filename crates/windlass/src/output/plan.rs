//! One app's plan, for a terminal.

use anstyle::Style;
use windlass_plan::PlanDocument;
use windlass_words::plan::{has_lines, lines, summary, title};
use windlass_words::{Detail, Line};

use super::terminal::{BAD, GOOD, NOTABLE, QUIET, STRONG, paint};

pub fn text(plan: &PlanDocument, detail: Detail) -> String {
    text_as(&plan.app.name, plan, detail)
}

pub fn text_as(name: &str, plan: &PlanDocument, detail: Detail) -> String {
    if !has_lines(plan) {
        return summary(plan) + "\n";
    }
    let shown = lines(plan, detail);
    let mut text = format!("{}\n", paint(STRONG, title(name, plan)));
    for line in &shown {
        let Line { sign, depth, text: words, .. } = line;
        let words = if *depth == 0 { words.clone() } else { format!("{}{sign} {words}", "    ".repeat(depth - 1)) };
        text += &format!("{}\n", paint(style_of(line), words));
    }
    if detail == Detail::Folded && shown != lines(plan, Detail::Full) {
        text += &format!("{}\n", paint(QUIET, "Some fields are folded; --unfold shows them all."));
    }
    format!("{text}{}\n", summary(plan))
}

fn style_of(line: &Line) -> Style {
    match line.sign {
        _ if line.is_quiet => QUIET,
        '+' => GOOD,
        '-' => BAD,
        '~' | '!' => NOTABLE,
        _ => Style::new(),
    }
}
