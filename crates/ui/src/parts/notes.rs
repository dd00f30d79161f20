//! Problems, causes and empty states.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};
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

/// A diagnostic as it is shown.
#[derive(Serialize, Deserialize)]
pub(crate) struct Problem {
    is_error: bool,
    message: String,
    notes: Vec<String>,
    hint: Option<String>,
}

impl Problem {
    pub fn of(it: &Diagnostic) -> Self {
        Self {
            is_error: it.severity == Severity::Error,
            message: it.to_string(),
            notes: it.notes.clone(),
            hint: it.hint.clone(),
        }
    }
}

pub(crate) fn problem(problem: &Diagnostic) -> Markup {
    all(&[Problem::of(problem)])
}

pub(crate) fn problems(problems: &[Diagnostic]) -> Markup {
    all(&Vec::from_iter(problems.iter().map(Problem::of)))
}

/// The errors come first, since only so many are shown.
pub(crate) fn all(problems: &[Problem]) -> Markup {
    let (errors, warnings): (Vec<_>, Vec<_>) = problems.iter().partition(|it| it.is_error);
    html! {
        @for it in errors.into_iter().chain(warnings).take(MOST_PROBLEMS) {
            (note(if it.is_error { Tone::Bad } else { Tone::Warn }, &it.message, &it.notes, it.hint.as_deref()))
        }
        @if problems.len() > MOST_PROBLEMS { p.aside { "There are " (problems.len() - MOST_PROBLEMS) " more." } }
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
