//! What `promote` and `abort` share: give the order, and report what came of it.

use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;
use windlass_engine::{Event, Order, Outcome as Ending, Steered};
use windlass_plan::App;

use super::execution::{exit_code, parse_timeout};
use super::{Outcome, block_on};
use crate::output::progress::Progress;
use crate::output::{Format, FormatArg, plan, terminal};
use crate::signals::Signals;
use crate::target::ClusterArgs;

#[derive(clap::Args)]
pub struct SteeringArgs {
    /// The app's name
    app: String,

    #[command(flatten)]
    pub output: FormatArg,

    /// How long to wait for pods or for the router, each time
    #[arg(long, default_value = "5m", value_parser = parse_timeout, value_name = "DURATION")]
    timeout: Duration,

    /// Nothing is asked anyway; scripts may pass it as they do to apply
    #[arg(short, long, hide = true)]
    yes: bool,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl SteeringArgs {
    pub fn give(&self, order: Order) -> Outcome {
        block_on(async {
            let signals = Signals::catch()?;
            let cluster = signals.or_stop(async { Ok(self.cluster.connect().await?) }).await?;
            let app = self.cluster.app(&self.app, &cluster)?;
            let progress = Progress::without_plan(self.output.format, &app);
            let emit = |event| progress.show(&event);
            let steering = windlass_engine::steer(&cluster, &app, order, self.timeout, signals.first(), &emit);
            let steered = progress.following(steering).await?;
            self.report(order, &app, steered, &progress)
        })
    }

    fn report(&self, order: Order, app: &App, steered: Steered, progress: &Progress) -> Outcome {
        let done = if order == Order::Abort { "Aborted" } else { "Promoted" };
        if self.output.format == Format::Json {
            let Steered { rollouts, is_handed_over, .. } = &steered;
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
        if (order, summary.outcome) == (Order::Abort, Ending::Withdrawn) {
            (summary.outcome, summary.diagnostics) = (Ending::Succeeded, Vec::new());
        }
        let (outcome, revision) = (summary.outcome, summary.revision.unwrap_or_default());
        progress.show(&Event::Finished(summary));
        if outcome == Ending::Succeeded {
            terminal::tell(&format!("{done} revision {revision} of {}.\n", app.name));
        }
        Ok(exit_code(outcome))
    }
}
