//! The last check before a unit of a later stage is written: the stage before has to be healthy at that moment.

use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::{Instant, sleep};
use windlass_manifest::Diagnostic;
use windlass_plan::Options;

use super::Emitter;
use crate::{Deployer, Event, Problems};

const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

/// Looks at the units of earlier stages that the one at `index` waits for. One that is only changing gets `timeout`.
pub(super) async fn await_earlier_stage(
    deployer: &Deployer,
    index: usize,
    timeout: Duration,
    emitter: &Emitter,
) -> Result<(), Problems> {
    let unit = deployer.unit(index);
    let mut looks = Vec::new();
    for &at in &unit.after {
        let earlier = deployer.unit(at);
        let is_earlier_stage = earlier.stage < unit.stage || earlier.app == unit.app;
        if is_earlier_stage && !earlier.options(Options::default()).no_wait {
            looks.push(await_health(deployer, at, Instant::now() + timeout, emitter));
        }
    }
    try_join_all(looks).await?;
    Ok(())
}

async fn await_health(
    deployer: &Deployer,
    index: usize,
    deadline: Instant,
    emitter: &Emitter,
) -> Result<(), Diagnostic> {
    let mut has_warned = false;
    loop {
        let health = deployer.health(index).await;
        if health.is_healthy() {
            return Ok(());
        }
        let text = format!("{}, which comes before it, is {}: {}", deployer.unit(index), health.status, health.reason);
        if health.is_broken || Instant::now() >= deadline {
            return Err(Diagnostic::error(text).about("nothing was changed").hint("mend that, and apply again"));
        }
        if !has_warned {
            has_warned = true;
            emitter.emit(Event::Warning { diagnostic: Diagnostic::warning(text).about("the run waits") });
        }
        sleep(BETWEEN_LOOKS).await;
    }
}
