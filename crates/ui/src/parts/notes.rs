//! Problems, causes and empty states.

use maud::{Markup, html};
use windlass_manifest::{Diagnostic, Severity};

use super::badges::{Tone, clipped};

const MOST_PROBLEMS: usize = 20;
const MOST_DETAILS: usize = 30;
const LONGEST_LINE: usize = 1000;

/// A box with one line, and the lines that explain it.
pub(crate) fn note(tone: Tone, message: &str, details: &[String], hint: Option<&str>) -> Markup {
    html! {
        div.note.(tone.class()) {
            p { (clipped(message, LONGEST_LINE)) }
            (evidence(details))
            @if let Some(hint) = hint { p.hint { "What to do: " (hint) } }
        }
    }
}

pub(crate) fn evidence(lines: &[String]) -> Markup {
    html! {
        @if !lines.is_empty() {
            pre { @for line in lines.iter().take(MOST_DETAILS) { (clipped(line, LONGEST_LINE)) "\n" } }
        }
    }
}

pub(crate) fn problem(problem: &Diagnostic) -> Markup {
    let tone = if problem.severity == Severity::Error { Tone::Bad } else { Tone::Warn };
    note(tone, &problem.to_string(), &problem.notes, problem.hint.as_deref())
}

pub(crate) fn problems(all: &[Diagnostic]) -> Markup {
    html! {
        @for it in all.iter().take(MOST_PROBLEMS) { (problem(it)) }
        @if all.len() > MOST_PROBLEMS { p.aside { "There are " (all.len() - MOST_PROBLEMS) " more." } }
    }
}

/// Says why a view has less than usual.
pub(crate) fn withheld(what: &str) -> Markup {
    let why =
        format!("{what} not shown: the credentials may not read the app's Secrets, whose values would go unmasked.");
    note(Tone::Quiet, &why, &[], None)
}

pub(crate) fn empty(title: &str, advice: Markup) -> Markup {
    html! { div.empty { h2 { (title) } p { (advice) } } }
}
