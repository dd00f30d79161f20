//! What `promote` and `abort` share: give the order, and report what came of it.

use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;
use windlass_engine::{CanaryCommand, CommandResult, Lock, Outcome as Ending};
use windlass_manifest::Diagnostic;
use windlass_plan::App;

use super::execution::{exit_code, parse_timeout};
use super::{Outcome, block_on};
use crate::output::progress::Progress;
use crate::output::{Format, FormatArg, plan, terminal};
use crate::signals::Signals;
use crate::target::{AppArgs, Place};

#[derive(clap::Args)]
pub struct SteeringArgs {
    #[command(flatten)]
    app: AppArgs,

    #[command(flatten)]
    pub output: FormatArg,

    /// How long to wait for pods or for the router, each time
    #[arg(long, default_value = "5m", value_parser = parse_timeout, value_name = "DURATION")]
    timeout: Duration,

    /// Nothing is asked anyway; scripts may pass it as they do to apply
    #[arg(short, long, hide = true)]
    yes: bool,
}

impl SteeringArgs {
    pub fn give(&self, order: CanaryCommand) -> Outcome {
        block_on(async {
            let signals = Signals::catch()?;
            let Place { cluster, app, .. } = signals.or_stop(self.place()).await?;
            let progress = Progress::without_plan(self.output.format, &cluster, &app);
            let emit = |event| progress.show(&event);
            let steering = async {
                let sent = windlass_engine::send_command(&cluster, &app, order).await?;
                let locked = tokio::select! {
                    lock = Lock::acquire(&cluster, &app, self.timeout, &emit), if sent.needs_lock() => lock.map(Some),
                    () = sent.taken() => Ok(None),
                    () = signals.first() => Err(Diagnostic::error("interrupted before the order was taken")),
                };
                let lock = match locked {
                    Ok(lock) => lock,
                    Err(why) => {
                        sent.discard().await;
                        return Err(why.into());
                    }
                };
                let result = sent.finish(lock.as_ref(), self.timeout, &signals.0, &emit).await;
                if let Some(lock) = lock {
                    lock.release().await;
                }
                result
            };
            let steered = progress.following(steering).await?;
            self.report(order, &app, steered, &progress)
        })
    }

    /// Of a project's targets, the one at which a release is under way.
    async fn place(&self) -> Result<Place, Vec<Diagnostic>> {
        let places = self.app.everywhere().await?;
        let (is_only, mut open, mut problems) = (places.len() == 1, Vec::new(), Vec::new());
        for place in places {
            let Ok(place) = place.map_err(|why| problems.push(why)) else { continue };
            if is_only || windlass_engine::record_summary(&place.cluster, &place.app).await?.is_unfinished {
                open.push(place);
            }
        }
        match open.len() {
            _ if !problems.is_empty() => Err(problems),
            0 => self.app.one().await,
            1 => Ok(open.remove(0)),
            _ => Err(self.app.ambiguous(open.iter().filter_map(|place| place.unit.target.as_deref())).into()),
        }
    }

    fn report(&self, order: CanaryCommand, app: &App, steered: CommandResult, progress: &Progress) -> Outcome {
        let done = if order == CanaryCommand::Abort { "Aborted" } else { "Promoted" };
        if self.output.format == Format::Json {
            let CommandResult { rollouts, is_handed_over, .. } = &steered;
            terminal::print_json(
                &json!({"event": "order", "order": order, "handedOver": is_handed_over, "rollouts": rollouts}),
            )?;
        }
        for rollout in &steered.rollouts {
            terminal::tell(&format!(
                "{done} {}; Argo Rollouts carries that out.\n",
                terminal::printable(plan::name(rollout, app))
            ));
        }
        if steered.is_handed_over {
            terminal::tell("The process that runs the canary has taken the order, and carries it out.\n");
        }
        let Some(mut summary) = steered.summary else { return Ok(ExitCode::SUCCESS) };
        if (order, summary.outcome) == (CanaryCommand::Abort, Ending::Withdrawn) {
            (summary.outcome, summary.diagnostics) = (Ending::Succeeded, Vec::new());
        }
        let (outcome, revision) = (summary.outcome, summary.revision.unwrap_or_default());
        progress.finish(&summary);
        if outcome == Ending::Succeeded {
            terminal::tell(&format!("{done} revision {revision} of {}.\n", app.name));
        }
        Ok(exit_code(outcome))
    }
}
