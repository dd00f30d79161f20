//! `windlass apply`: plan, ask, and carry the plan out.

use std::path::{Path, PathBuf};

use windlass_deploy::{Approval, Document, Intent, OnFailure, Project};
use windlass_manifest::Diagnostic;
use windlass_render::files;

use super::{Outcome, block_on};
use crate::args::{PlanArgs, RunArgs, SettleArg};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub run: RunArgs,

    #[command(flatten)]
    settle: SettleArg,

    /// Go ahead unasked if this saved plan still holds, and refuse if not
    #[arg(long = "plan", value_name = "FILE")]
    pub saved: Option<PathBuf>,

    /// If the run fails, return to the last healthy revision. The exit code is 1 even so
    #[arg(long)]
    pub rollback_on_failure: bool,

    #[command(flatten)]
    pub plan: PlanArgs,
}

pub fn run(mut args: Args) -> Outcome {
    block_on(async {
        let clusters = args.plan.cluster.clusters();
        let mut project = args.plan.project(&clusters).await?;
        let mut choices = args.plan.choices();
        let mut policy = args.run.policy();
        policy.settle = args.settle.settle;
        if let Some(file) = &args.saved {
            let saved = load(file, &mut project)?;
            choices = choices.of_saved(&saved)?;
            args.plan.health_rules.default_to_those_of(&saved)?;
            output::report(saved.unpinned_secrets().as_slice());
            policy.approval = Approval::Saved(saved);
        }
        if args.rollback_on_failure {
            policy.on_failure = OnFailure::RollBack;
        }
        args.run.plan_and_run(&args.plan.deployer(project, &clusters), Intent::Apply(choices), policy).await
    })
}

/// Reads a saved plan, and narrows the project to what that covers.
fn load(file: &Path, project: &mut Project) -> Result<Document, Diagnostic> {
    Document::parse_for(project, &files::read_text(file)?).map_err(|error| error.at(files::whole(file)))
}
