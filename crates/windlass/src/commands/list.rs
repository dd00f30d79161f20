//! `windlass list`: the apps of a namespace, or of the cluster, and their health.

use std::process::ExitCode;

use serde_json::json;
use windlass_deploy::fleet::suspension_in_words;
use windlass_deploy::{AppList, ListedApp};

use super::{Outcome, block_on};
use crate::args::ClusterArgs;
use crate::output::{self, Format, FormatArg, status, table, terminal};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub output: FormatArg,

    /// List the apps of all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: Args) -> Outcome {
    block_on(async {
        let AppList { namespace, apps, warnings } =
            windlass_deploy::list(&args.cluster.clusters(), args.all_namespaces).await?;
        output::report(&warnings);
        match (args.output.format, namespace) {
            (Format::Json, _) => terminal::print_json(&json!({"apps": apps}))?,
            (_, Some(namespace)) if apps.is_empty() => {
                terminal::tell(&format!(
                    "No apps in {}; -A looks in all namespaces.\n",
                    terminal::printable(namespace)
                ));
            }
            (_, None) if apps.is_empty() => terminal::tell("No apps.\n"),
            _ => {
                let header = ["NAMESPACE", "APP", "HEALTH", "REVISION", "OBJECTS", "UPDATED", "NOTE"];
                terminal::print_styled(&table::aligned(header, apps.iter().map(row)))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn row(ListedApp { summary, health }: &ListedApp) -> [String; 7] {
    let mut notes = Vec::from_iter(status::unfinished_work(summary));
    if let Some(suspension) = &summary.suspended {
        notes.push(suspension_in_words(suspension));
    }
    [
        summary.app.namespace.clone(),
        summary.app.name.clone(),
        health.to_string(),
        summary.revision.map_or("-".into(), |number| number.to_string()),
        summary.object_count.to_string(),
        summary.updated.map_or("-".into(), |time| format!("{time:.0}")),
        notes.join(", "),
    ]
}
