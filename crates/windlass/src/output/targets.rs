//! Prints the answers of a command that acts on each target of an app.

use std::process::ExitCode;

use serde_json::Value;
use windlass_deploy::AtTarget;
use windlass_manifest::Diagnostic;
use windlass_plan::App;

use super::Format;
use super::terminal::{self, STRONG, paint};

/// Prints each answer with its target, and then fails with the errors of the targets that have none.
pub fn print<T>(
    answers: Vec<Result<AtTarget<T>, Diagnostic>>,
    format: Format,
    as_json: impl Fn(&App, &T) -> Value,
    as_text: impl Fn(&App, &T) -> String,
) -> Result<ExitCode, Vec<Diagnostic>> {
    let mut problems = Vec::new();
    let mut gap = "";
    for answer in answers {
        let AtTarget { app, value } = match answer {
            Ok(answer) => answer,
            Err(why) => {
                problems.push(why);
                continue;
            }
        };
        match format {
            Format::Json => {
                let mut json = as_json(&app.app, &value);
                if let Some(target) = app.target {
                    json["target"] = target.into();
                }
                terminal::print_json(&json)?;
            }
            Format::Text => {
                let mut text = String::new();
                if let Some(target) = &app.target {
                    text = paint(STRONG, format!("Target {target}, context {}", app.context)) + "\n";
                }
                let body = as_text(&app.app, &value);
                terminal::print_styled(&format!("{gap}{text}{body}"))?;
                gap = if body.lines().count() > 1 { "\n" } else { "" };
            }
        }
    }
    if problems.is_empty() { Ok(ExitCode::SUCCESS) } else { Err(problems) }
}
