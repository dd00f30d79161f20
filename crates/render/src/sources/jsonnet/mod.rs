//! Jsonnet, with Tanka's environments and native functions.
//!
//! The [`evaluator`] runs in a child [`process`], and asks its [`host`] in this one for all that it reads.

mod collect;
mod errors;
mod evaluator;
mod host;
mod natives;
mod nesting;
mod numbers;
mod process;
mod project;
mod protocol;
mod rewrite;
mod tanka;
mod tanka_names;
mod values;

use std::path::Path;

pub use process::serve_as_interpreter;
use windlass_manifest::Diagnostic;

use crate::Rendered;
use crate::io::{files, secrets};
use crate::options::{JsonnetArgument, JsonnetOptions, Options};
use crate::reader::Reader;
use crate::sources::helm::Helm;

/// Evaluates a program. `path` is a file, or a directory with a `main.jsonnet`.
pub(crate) fn render(
    path: &Path,
    options: &Options,
    reader: &Reader,
    helm: &Helm,
) -> Result<Rendered, Vec<Diagnostic>> {
    let mut result = evaluate(path, options, reader, helm);
    match &mut result {
        Ok(rendered) => hide_arguments(&options.jsonnet, &mut rendered.warnings),
        Err(problems) => hide_arguments(&options.jsonnet, problems),
    }
    result
}

/// Takes the program's arguments out of messages.
/// One may be secret, and a program may repeat it in an error or a trace.
fn hide_arguments(options: &JsonnetOptions, diagnostics: &mut [Diagnostic]) {
    let mut hidden = Vec::new();
    for argument in options.external.values().chain(options.top_level.values()) {
        match argument {
            JsonnetArgument::Text(text) => hidden.extend(text.lines().map(str::to_owned)),
            // Of code, the string literals are hidden.
            JsonnetArgument::Code(code) => hidden.extend(code.split(['"', '\'']).skip(1).step_by(2).map(str::to_owned)),
        }
    }
    for diagnostic in diagnostics {
        diagnostic.message = secrets::hide(&diagnostic.message, &hidden);
    }
}

fn evaluate(path: &Path, options: &Options, reader: &Reader, helm: &Helm) -> Result<Rendered, Vec<Diagnostic>> {
    let project = project::Project::find(path, &options.jsonnet, &reader.fence)?;
    let position = files::whole(&project.entry);
    let outcome = process::evaluate(&mut host::Host::new(&project, options, reader, helm), &reader.guard, position);
    let (mut value, mut warnings) =
        outcome.map_err(|problem| Diagnostic { position: problem.position.or(Some(position)), ..problem })?;
    files::relocate(&mut value, Some(position));
    let mut objects = collect::objects(&value)?;
    if options.jsonnet.lists_environments {
        objects.retain(|object| tanka::is_environment(object));
        for environment in &mut objects {
            environment.remove_at(&["data"]);
        }
        return Ok(Rendered { objects, warnings, ..Rendered::default() });
    }
    let environment = match tanka::inline_environment(&objects, options.jsonnet.environment.as_deref())? {
        Some(inline) => {
            objects = inline.get("data").map_or(Ok(Vec::new()), collect::objects)?;
            Some(inline)
        }
        None => project.environment,
    };
    if let Some(environment) = &environment {
        for object in &mut objects {
            tanka::apply_defaults(environment, object);
        }
        if options.destination.cluster.is_some() {
            warnings.extend(tanka::unused_cluster(environment));
        }
    }
    Ok(Rendered { objects, warnings, ..Rendered::default() })
}
