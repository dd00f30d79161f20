//! The last checks before a later stage of a project is written: its gate has to be open, and the stage before has to
//! be healthy at that moment.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep};
use windlass_manifest::Diagnostic;
use windlass_plan::{Options, WaitingRelease};

use super::{Emitter, RunContext};
use crate::{AppPlan, Deployer, Event, Passage, Problems};

const BETWEEN_LOOKS: Duration = Duration::from_secs(2);
/// An app that stays broken this long is not waited for any more. A single crash has passed by then.
const BROKEN_FOR: Duration = Duration::from_secs(45);
const LOOKS_AT_ONCE: usize = 16;

/// The check behind each stage, by that stage's number.
pub(super) struct HealthChecks(BTreeMap<i64, HealthCheck>);

#[derive(Default)]
struct HealthCheck {
    /// The units of the stage whose health counts.
    units: Vec<usize>,
    /// What the first unit that came to the check has found. It holds for the whole of the next stage.
    verdict: OnceCell<Result<(), Diagnostic>>,
}

impl HealthChecks {
    /// `runs` says of each unit whether it is part of the run.
    pub fn new(deployer: &Deployer, runs: &[bool]) -> Self {
        let mut checks = BTreeMap::<i64, HealthCheck>::new();
        for (index, unit) in deployer.project().units.iter().enumerate() {
            let check = checks.entry(unit.stage).or_default();
            if runs[index] && !unit.options(Options::default()).no_wait {
                check.units.push(index);
            }
        }
        Self(checks)
    }

    /// Returns once the stage before the unit at `index` is healthy. It waits for at most the unit's timeout.
    pub async fn pass(&self, context: &RunContext, index: usize, emitter: &Emitter) -> Result<(), Problems> {
        let unit = context.deployer.unit(index);
        let Some((_, check)) = self.0.range(..unit.stage).next_back() else { return Ok(()) };
        let deadline = Instant::now() + context.policy.timing_for(unit, None).timeout;
        let look_at_all = || {
            let looks: Vec<_> =
                check.units.iter().map(|at| await_health(&context.deployer, *at, deadline, emitter).boxed()).collect();
            stream::iter(looks).buffer_unordered(LOOKS_AT_ONCE).try_collect::<()>().boxed()
        };
        Ok(check.verdict.get_or_init(look_at_all).await.clone()?)
    }
}

impl RunContext {
    /// Returns once the stage before the unit at `index` is healthy, as far as the project has its units.
    pub(super) async fn await_stage_before(&self, index: usize, emitter: &Emitter) -> Result<(), Problems> {
        let runs = vec![true; self.deployer.project().units.len()];
        HealthChecks::new(&self.deployer, &runs).pass(self, index, emitter).await
    }
}

/// Waits for the soak of a release, which is outside its timeout. If the release needs an approval, it returns that.
pub(super) async fn await_gate(
    context: &RunContext,
    plan: &mut AppPlan,
    emitter: &Emitter,
) -> Result<Option<WaitingRelease>, Problems> {
    let patience = BROKEN_FOR.min(context.policy.timing_for(context.deployer.unit(plan.input.index), None).timeout);
    let mut reported = None;
    let mut broken_since = None;
    let mut arrived = None;
    loop {
        let Passage::Closed(waiting) = context.deployer.pass_gate_since(plan, arrived).await? else { return Ok(None) };
        let release = waiting.release;
        arrived = Some(release.since);
        if let Some(trouble) =
            release.soak_trouble().filter(|_| !release.awaits_approval()).map(|it| it.message.clone())
        {
            if broken_since.is_none() {
                emitter
                    .emit(Event::Warning { diagnostic: Diagnostic::warning(&trouble).about("the soak begins anew") });
            }
            if broken_since.get_or_insert_with(Instant::now).elapsed() >= patience {
                return Err(Diagnostic::error(trouble)
                    .about("nothing was changed")
                    .hint("mend that, and apply again")
                    .into());
            }
        } else {
            broken_since = None;
            if reported.as_ref() != Some(&release) {
                emitter.emit(Event::Gate(reported.insert(release.clone()).clone()));
            }
        }
        if release.awaits_approval() {
            return Ok(Some(release));
        }
        let left =
            release.soaks_until.and_then(|until| Duration::try_from(until.duration_since(Timestamp::now())).ok());
        sleep(BETWEEN_LOOKS.min(left.unwrap_or_default())).await;
    }
}

async fn await_health(
    deployer: &Deployer,
    index: usize,
    deadline: Instant,
    emitter: &Emitter,
) -> Result<(), Diagnostic> {
    let mut has_warned = false;
    let mut broken_since = None;
    loop {
        let health = deployer.health(index).await;
        if health.is_steady() {
            return Ok(());
        }
        let text = format!("{}, which comes before it, is {}: {}", deployer.unit(index), health.status, health.reason);
        let now = Instant::now();
        broken_since = if health.is_broken { broken_since.or(Some(now)) } else { None };
        if now >= deadline || broken_since.is_some_and(|since| now - since >= BROKEN_FOR) {
            return Err(Diagnostic::error(text).about("nothing was changed").hint("mend that, and apply again"));
        }
        if !has_warned {
            has_warned = true;
            emitter.emit(Event::Warning { diagnostic: Diagnostic::warning(text).about("the run waits") });
        }
        sleep(BETWEEN_LOOKS).await;
    }
}
