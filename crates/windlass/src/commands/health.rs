//! `windlass health`: judges the objects in files, with no cluster.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::Serialize;
use windlass_deploy::{Clusters, Connection, Overrides, Project};
use windlass_health::{Basis, HealthRules, Status};
use windlass_manifest::{Diagnostic, Object};
use windlass_plan::Redactor;

use super::{Outcome, block_on};
use crate::args::{HealthRulesArg, ProjectArgs};
use crate::output::{self, Format, FormatArg, table, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Files or directories of objects with their status, as `kubectl get -o yaml` prints them; `-` is standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    rules: HealthRulesArg,

    #[command(flatten)]
    pub output: FormatArg,

    /// The project's file, or its directory [default: ./windlass.yaml, if there is one]
    #[arg(long, value_name = "PATH", help_heading = "Project")]
    project: Option<PathBuf>,

    /// Use the rules of this app too [default: those of the project's only app]
    #[arg(long, value_name = "NAME", help_heading = "Project")]
    app: Option<String>,
}

/// One item of the JSON, which is a public format.
#[derive(Serialize)]
struct Verdict<'a> {
    kind: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    status: Status,
    message: String,
    /// What has decided: the `FILE:LINE` of a user's rule, `built-in` or `convention`.
    rule: String,
    #[serde(skip)]
    has_rule_failed: bool,
}

pub fn run(args: Args) -> Outcome {
    block_on(async {
        let project = open_project(&args).await?;
        let overrides = Overrides { health_rules: args.rules.paths.clone(), ..Overrides::default() };
        let rules = project.health_rules(args.app.as_deref(), &overrides).await?;
        let objects = read_objects(&args.paths)?;

        output::report(&rules.near_misses(&objects));
        let redactor = Redactor::default().learning(&objects);
        let verdicts: Vec<_> = objects.iter().map(|object| judge(object, &rules, &redactor)).collect();
        match args.output.format {
            Format::Json => terminal::print_json(&verdicts)?,
            Format::Text if verdicts.is_empty() => terminal::tell("No objects.\n"),
            Format::Text => {
                let header = ["OBJECT", "HEALTH", "RULE", "MESSAGE"];
                terminal::print_styled(&table::aligned(header, verdicts.iter().map(row)))?;
            }
        }
        let has_rule_failed = verdicts.iter().any(|verdict| verdict.has_rule_failed);
        Ok(if has_rule_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    })
}

/// The project that is named or that the current directory has, or else an empty one.
async fn open_project(args: &Args) -> Result<Project, Vec<Diagnostic>> {
    let project_args = ProjectArgs::of_file(args.project.clone());
    match project_args.open(None).await? {
        Some(mut project) => {
            project_args.look_into(&mut project, &Clusters::new(Connection::default(), None)).await?;
            Ok(project)
        }
        None if args.app.is_some() => {
            let problem = Diagnostic::error("--app names an app of a project, and there is no windlass.yaml here");
            Err(problem.hint("name the project's file with --project").into())
        }
        None => Ok(Project::default()),
    }
}

fn read_objects(paths: &[PathBuf]) -> Result<Vec<Object>, Vec<Diagnostic>> {
    let mut objects = Vec::new();
    for path in paths {
        let file_or_directory = if path == Path::new("-") { None } else { Some(path.as_path()) };
        objects.extend(windlass_render::read_as_they_stand(file_or_directory)?);
    }
    // A directory of objects may hold the project's own file.
    objects.retain(|object| !object.is(windlass_formats::GROUP, "Project"));
    Ok(objects)
}

fn judge<'a>(object: &'a Object, rules: &HealthRules, redactor: &Redactor) -> Verdict<'a> {
    let health = rules.assess(object);
    let rule = match health.basis {
        Basis::UserRule | Basis::FailedRule => rules.place_of_rule(object).unwrap_or_default(),
        _ if windlass_health::has_rule(object) => "built-in".into(),
        _ => "convention".into(),
    };
    Verdict {
        kind: object.kind(),
        name: object.name(),
        namespace: object.namespace(),
        status: health.status,
        message: redactor.redact_to_line(&health.message),
        rule,
        has_rule_failed: health.basis == Basis::FailedRule,
    }
}

fn row(verdict: &Verdict) -> [String; 4] {
    let Verdict { kind, name, namespace, status, message, rule, .. } = verdict;
    let object = if namespace.is_empty() { format!("{kind}/{name}") } else { format!("{kind}/{name} in {namespace}") };
    [object, status.to_string(), rule.clone(), message.clone()]
}
