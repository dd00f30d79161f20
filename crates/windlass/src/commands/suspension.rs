//! `windlass suspend` and `resume`: whether agents leave an app alone.

use serde_json::json;
use windlass_deploy::fleet::suspension_in_words;
use windlass_plan::App;

use super::{Outcome, block_on};
use crate::args::AppArgs;
use crate::output::{FormatArg, targets, terminal};

#[derive(clap::Args)]
pub struct SuspendArgs {
    #[command(flatten)]
    pub common: Args,

    /// Why, for those who see the app in `status` and `list`
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    app: AppArgs,

    #[command(flatten)]
    pub output: FormatArg,

    /// Nothing is asked anyway; scripts may pass it as they do to apply
    #[arg(short, long, hide = true)]
    yes: bool,
}

pub fn suspend(SuspendArgs { common, reason }: SuspendArgs) -> Outcome {
    block_on(async {
        targets::print(
            common.app.deployer().await?.suspend(reason.as_deref()).await,
            common.output.format,
            |app, suspension| json!({"app": app, "suspended": suspension}),
            |app, suspension| line(app, &format!("is {}", suspension_in_words(suspension))),
        )
    })
}

pub fn resume(args: Args) -> Outcome {
    block_on(async {
        targets::print(
            args.app.deployer().await?.resume().await,
            args.output.format,
            |app, _| json!({"app": app, "suspended": null}),
            |app, ended| match ended {
                Some(ended) => line(app, &format!("is resumed; it was {}", suspension_in_words(ended))),
                None => line(app, "was not suspended"),
            },
        )
    })
}

fn line(app: &App, text: &str) -> String {
    terminal::printable(format!("{} in {} {text}", app.name, app.namespace)) + "\n"
}
