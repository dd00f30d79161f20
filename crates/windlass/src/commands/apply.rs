//! `windlass apply`: plan, ask, and carry the plan out.

use std::path::{Path, PathBuf};

use windlass_manifest::{Diagnostic, FileName, Position};
use windlass_plan::{Options, PlanDocument};

use super::execution::{Approval, OnFailure, RunArgs, carry_out_or};
use super::{Outcome, block_on};
use crate::output;
use crate::target::PlanArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub run: RunArgs,

    /// Go ahead unasked if this saved plan still holds, and refuse if not
    #[arg(long = "plan", value_name = "FILE")]
    saved: Option<PathBuf>,

    /// If the run fails, return to the last healthy revision. The exit code is 1 even so
    #[arg(long)]
    rollback_on_failure: bool,

    #[command(flatten)]
    plan: PlanArgs,
}

pub fn run(args: Args) -> Outcome {
    block_on(async {
        let saved = args.saved.as_deref().map(load).transpose()?;
        let mut job = args.plan.prepare(false).await?;
        let mut approval = args.run.approval();
        if let Some(saved) = saved {
            job.request.options = options_of(&saved, job.request.options)?;
            output::report(super::plan::unpinned_secrets(&saved).as_slice());
            approval = Approval::Saved(Box::new(saved));
        }
        let on_failure = if args.rollback_on_failure { OnFailure::RollBack } else { OnFailure::Stop };
        carry_out_or(on_failure, &job, &args.run, approval).await
    })
}

fn load(file: &Path) -> Result<PlanDocument, Diagnostic> {
    let position = Position::whole_file(FileName::new(&file.to_string_lossy()));
    PlanDocument::parse(&windlass_render::files::read_text(file)?).map_err(|error| error.at(position))
}

/// A saved plan brings its flags. Only waiting, which changes no step, may be chosen anew.
fn options_of(saved: &PlanDocument, given: Options) -> Result<Options, Diagnostic> {
    let options = Options { no_wait: given.no_wait || saved.options.no_wait, ..saved.options };
    let shaping = |options| Options { no_wait: false, ..options };
    if [Options::default(), shaping(options)].contains(&shaping(given)) {
        return Ok(options);
    }
    Err(Diagnostic::error("the plan was made with other flags than these")
        .hint("leave them out: a saved plan brings its own"))
}
