//! `windlass render`: the objects that sources give, on standard output.

use std::process::ExitCode;

use windlass_deploy::{Access, Deployer};
use windlass_manifest::{Diagnostic, Map, Node, Object, yaml};
use windlass_render::{Destination, Options};

use super::{Outcome, block_on};
use crate::args::{ClusterArgs, SubjectArgs};
use crate::output::{self, Format, FormatArg, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Print a stored revision of the app that PATH then names, with secret values masked
    #[arg(long, value_name = "N", conflicts_with = "decrypt")]
    revision: Option<u64>,

    /// Decrypt what SOPS has encrypted, and print it in the clear
    #[arg(long)]
    decrypt: bool,

    #[command(flatten)]
    pub output: FormatArg,

    #[command(flatten)]
    subject: SubjectArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: Args) -> Outcome {
    if let Some(number) = args.revision {
        return block_on(async {
            let objects = args.subject.deployed_app(&args.cluster).await?.revision_objects(number).await?;
            print(&objects, args.output.format)?;
            Ok(ExitCode::SUCCESS)
        });
    }
    if args.subject.is_project() {
        return block_on(of_project(&args));
    }
    let destination = Destination {
        app: args.subject.app()?.map(String::from),
        namespace: args.cluster.namespace,
        ..Destination::default()
    };
    let sources = &args.subject.sources;
    let options = Options { destination, decrypt: args.decrypt, ..sources.options()? };
    let rendered = windlass_render::render(&sources.sources(), &options)?;
    output::report(&rendered.warnings);
    print(&rendered.objects, args.output.format)?;
    // Freeing a large tree takes time, and the process is about to end.
    std::mem::forget(rendered);
    Ok(ExitCode::SUCCESS)
}

async fn of_project(args: &Args) -> Outcome {
    let clusters = args.cluster.clusters();
    let access = if args.decrypt { Access::Full } else { Access::Concealed };
    let project = args.subject.project(&clusters, access).await?;
    output::report(&project.warnings);
    let deployer = Deployer::new(project, &clusters, args.subject.overrides());
    let mut objects = Vec::new();
    let mut problems = Vec::new();
    for (unit, result) in deployer.project().units.iter().zip(deployer.preview(args.decrypt).await) {
        let about_unit = |problem: Diagnostic| problem.about(unit);
        match result {
            Ok(rendered) => {
                output::report(&rendered.warnings.into_iter().map(about_unit).collect::<Vec<_>>());
                objects.extend(rendered.objects);
            }
            Err(found) => problems.extend(found.into_iter().map(about_unit)),
        }
    }
    if !problems.is_empty() {
        return Err(problems);
    }
    print(&objects, args.output.format)?;
    Ok(ExitCode::SUCCESS)
}

fn print(objects: &[Object], format: Format) -> Result<(), Diagnostic> {
    let nodes = objects.iter().map(|object| &object.0);
    match format {
        Format::Text => terminal::print_data(&yaml::write_all(nodes)),
        Format::Json => {
            let items: Vec<Node> = nodes.cloned().collect();
            let list = [("apiVersion", "v1".into()), ("kind", "List".into()), ("items", items.into())];
            terminal::print_json(&Node::from(Map::from_iter(list)))
        }
    }
}
