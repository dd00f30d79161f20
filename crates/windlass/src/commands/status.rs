//! `windlass status`: an app's revision, and the health of each of its objects.

use serde_json::json;

use super::{Outcome, block_on};
use crate::args::AppArgs;
use crate::output::{FormatArg, status, targets};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    app: AppArgs,

    #[command(flatten)]
    pub output: FormatArg,
}

pub fn run(args: Args) -> Outcome {
    block_on(async {
        let answers = args.app.deployer().await?.status().await;
        targets::print(answers, args.output.format, |_, status| json!(status), |_, found| status::text(found))
    })
}
