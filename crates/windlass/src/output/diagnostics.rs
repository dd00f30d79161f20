//! Errors and warnings: what, where, and what to do.
//!
//! The source line is named but never quoted, since any line may hold a secret.

use windlass_deploy::{Document, Envelope};
use windlass_manifest::{Diagnostic, Severity};

use super::Format;
use super::terminal::{self, BAD, NOTABLE, STRONG, paint, printable};

pub fn describe(diagnostic: &Diagnostic) -> String {
    let label = match diagnostic.severity {
        Severity::Error => paint(BAD.bold(), "error"),
        Severity::Warning => paint(NOTABLE.bold(), "warning"),
    };
    let mut message = diagnostic.message.lines();
    let mut text = format!("{label}: {}\n", printable(message.next().unwrap_or_default()));
    if let Some(position) = diagnostic.position {
        text += &format!("  --> {}\n", printable(position));
    }
    for line in message.chain(diagnostic.notes.iter().flat_map(|note| note.lines())) {
        text += &format!("  {}\n", printable(line));
    }
    if let Some(hint) = &diagnostic.hint {
        text += &format!("{}: {}\n", paint(STRONG, "hint"), printable(hint));
    }
    text
}

/// Prints warnings or errors on standard error.
pub fn report(diagnostics: &[Diagnostic]) {
    terminal::tell(&diagnostics.iter().map(describe).collect::<String>());
}

/// Prints the warnings of a plan, and in a project the errors of the apps that have none.
pub fn report_problems_of(document: &Document) {
    match document {
        Document::App(plan) => report(&plan.warnings),
        Document::Project(plan) => report(&plan.problems()),
    }
}

/// Reports why a command stopped: always for people, and with `-o json` for programs too.
pub fn report_failure(problems: &[Diagnostic], format: Format) {
    report(problems);
    if format == Format::Json {
        let _ = terminal::print_json(&Envelope::error(problems.to_vec()));
    }
}
