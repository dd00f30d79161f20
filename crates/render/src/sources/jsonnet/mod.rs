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
mod secret_inputs;
mod tanka;
mod tanka_names;
mod values;

use std::path::Path;

use host::Host;
pub use process::serve_as_interpreter;
use project::Project;
use secret_inputs::{Inputs, given_passwords};
use windlass_manifest::{Diagnostic, Node};

use crate::Rendered;
use crate::disguised_runs::{DisguisedRuns, Group, hide_dependent_words};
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
    reader.reads.note(|footprint| footprint.has_jsonnet = true);
    let mut result = evaluate_noting_secrets(path, options, reader, helm);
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

/// Evaluates a program, and if its result is to be planned, notes what it has made of its secret inputs.
fn evaluate_noting_secrets(
    path: &Path,
    options: &Options,
    reader: &Reader,
    helm: &Helm,
) -> Result<Rendered, Vec<Diagnostic>> {
    let project = Project::find(path, &options.jsonnet, &reader.fence)?;
    let mut host = Host::new(&project, options, reader, helm, Inputs::default());
    let mut outcome = evaluate(&mut host, &project, options, reader);
    if options.destination.cluster.is_none() {
        return outcome;
    }
    let documents = |rendered: &Rendered, inputs: &Inputs| -> Vec<Node> {
        rendered.objects.iter().map(|object| &object.0).chain(&inputs.passed_on).cloned().collect()
    };
    let in_disguise = |group: &Group| {
        let reader = &reader.apart();
        let mut other = Host::new(&project, options, reader, helm, Inputs::disguised(group, &host.inputs));
        evaluate(&mut other, &project, options, reader).map(|it| (documents(&it, &other.inputs), it.warnings))
    };
    let read = host.inputs.among(&reader.secrets);
    let messages = match &mut outcome {
        Ok(rendered) => {
            let real = documents(rendered, &host.inputs);
            let named = given_passwords(&options.jsonnet, &real);
            let runs = DisguisedRuns::of(&(&read | &named), &named, &real, |group| Some(in_disguise(group).ok()?.0));
            runs.dependents(&read, &real, &[]).iter().for_each(|text| reader.secrets.add(text));
            &mut rendered.warnings
        }
        Err(problems) => problems,
    };
    if !read.is_empty() && !messages.is_empty() {
        let others = in_disguise(&read.iter().map(String::as_str).collect()).map_or_else(|errors| errors, |it| it.1);
        messages.iter_mut().zip(others).for_each(|(message, other)| hide_dependent_words(message, other, &read));
    }
    outcome
}

fn evaluate(
    host: &mut Host,
    project: &Project,
    options: &Options,
    reader: &Reader,
) -> Result<Rendered, Vec<Diagnostic>> {
    let position = files::whole(&project.entry);
    let outcome = process::evaluate(host, &reader.guard, position);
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
        None => project.environment.clone(),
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
