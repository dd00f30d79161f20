//! `windlass apps`: the apps of a project, and where each is declared.

use std::process::ExitCode;

use serde::Serialize;
use windlass_deploy::Unit;
use windlass_manifest::Diagnostic;

use super::{Outcome, block_on};
use crate::args::{ClusterArgs, ProjectArgs};
use crate::output::{self, Format, FormatArg, table, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Only the apps of this name, or whose document has it
    #[arg(long = "app", value_name = "NAME", value_delimiter = ',')]
    apps: Vec<String>,

    #[command(flatten)]
    pub output: FormatArg,

    #[command(flatten)]
    project: ProjectArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

/// One item of the JSON, which is a public format.
#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    target: Option<&'a str>,
    context: Option<&'a str>,
    namespace: Option<&'a str>,
    stage: i64,
    from: From<'a>,
    /// The apps that it waits for, each as `NAME` or `NAME/TARGET`.
    after: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    held: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

#[derive(Serialize)]
struct From<'a> {
    kind: &'a str,
    namespace: Option<&'a str>,
    name: &'a str,
    file: Option<String>,
    line: Option<u32>,
}

pub fn run(args: Args) -> Outcome {
    block_on(async {
        let mut project = args.project.open(None).await?.ok_or_else(|| {
            Diagnostic::error("there is no windlass.yaml here")
                .hint("write one with `windlass init`, or name it with --project")
        })?;
        args.project.look_into(&mut project, &args.cluster.clusters()).await?;
        project.narrow(&args.apps, &args.project.targets)?;

        let units = &project.units;
        let entries: Vec<_> = units.iter().map(|unit| entry(unit, units)).collect();
        match args.output.format {
            Format::Json => terminal::print_json(&entries)?,
            Format::Text if entries.is_empty() => terminal::tell("The project has no apps.\n"),
            Format::Text => {
                let header = ["APP", "TARGET", "NAMESPACE", "FROM", "AT", "STATE"];
                terminal::print_styled(&table::aligned(header, entries.iter().map(row)))?;
            }
        }
        output::report(&project.warnings);
        let problems = distinct_problems(units);
        output::report(&problems);
        Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}

fn entry<'a>(unit: &'a Unit, all: &[Unit]) -> Entry<'a> {
    let document = unit.included.as_ref().map(|app| &app.from);
    let problems: Vec<_> = unit.problems().iter().map(ToString::to_string).collect();
    Entry {
        name: &unit.app,
        target: unit.target.as_deref(),
        context: unit.context.as_deref(),
        namespace: unit.namespace.as_deref(),
        stage: unit.stage,
        from: From {
            kind: document.map_or("Project", |document| &document.kind),
            namespace: document.map(|document| document.namespace.as_str()).filter(|it| !it.is_empty()),
            name: document.map_or(&unit.app, |document| &document.name),
            file: unit.position.map(|position| position.file.to_string()),
            line: unit.position.map(|position| position.line).filter(|line| *line > 0),
        },
        after: unit.after.iter().map(|index| all[*index].to_string()).collect(),
        held: unit.hold().map(|hold| hold.reason()),
        problem: (!problems.is_empty()).then(|| problems.join("; ")),
    }
}

fn row(entry: &Entry) -> [String; 6] {
    let From { kind, file, line, .. } = &entry.from;
    let place = file.clone().unwrap_or_default() + &line.map(|line| format!(":{line}")).unwrap_or_default();
    let state = match (&entry.problem, entry.held) {
        (Some(_), _) => "problem".into(),
        (None, Some(reason)) => format!("held: {reason}"),
        (None, None) => String::new(),
    };
    let or_dash = |text: Option<&str>| text.unwrap_or("-").to_owned();
    [entry.name.into(), or_dash(entry.target), or_dash(entry.namespace), (*kind).into(), place, state]
}

/// A cause that many apps share, such as a repository that is away, is told once.
fn distinct_problems(units: &[Unit]) -> Vec<Diagnostic> {
    let mut groups: Vec<(&Diagnostic, Vec<&Unit>)> = Vec::new();
    for unit in units {
        for problem in unit.problems() {
            match groups.iter_mut().find(|(first, _)| first.message == problem.message) {
                Some((_, sharing)) => sharing.push(unit),
                None => groups.push((problem, vec![unit])),
            }
        }
    }
    let tell = |(problem, units): (&Diagnostic, Vec<&Unit>)| match &units[..] {
        [only] => problem.clone().about(only),
        [first, others @ ..] => problem.clone().about(format!("{first} and {} more", others.len())),
        [] => problem.clone(),
    };
    groups.into_iter().map(tell).collect()
}
