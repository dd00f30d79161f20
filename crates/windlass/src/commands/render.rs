//! `windlass render`: the objects that sources give, on standard output.

use std::process::ExitCode;

use windlass_manifest::{Diagnostic, Map, Node, Object, yaml};
use windlass_render::Destination;

use super::Outcome;
use crate::output::{self, Format, FormatArg, terminal};
use crate::sources::SourceArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The application, which names a Helm release
    #[arg(long, value_name = "NAME")]
    app: Option<String>,

    /// The namespace of a Helm release
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    #[command(flatten)]
    pub output: FormatArg,

    #[command(flatten)]
    sources: SourceArgs,
}

pub fn run(args: Args) -> Outcome {
    let rendered =
        args.sources.render(&Destination { app: args.app, namespace: args.namespace, ..Destination::default() })?;
    output::report(&rendered.warnings);
    print(&rendered.objects, args.output.format)?;
    // Freeing a large tree takes time, and the process is about to end.
    std::mem::forget(rendered);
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
