//! Sees that a canary's pods stay up for a while before they get their first weight.

use std::time::Duration;

use jiff::SignedDuration;
use tokio::time::Instant;
use windlass_rollout::Track;

use super::context::RunContext;
use super::observation::Observation;
use crate::event::Event;
use crate::execute::{Window, sight};

/// The canary turns more often than its pods need to be read.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

/// The settling of one track. A process that takes a canary up before its first weight starts that anew.
#[derive(Default)]
pub(super) struct Settling {
    window: Window,
    looked_at: Option<Instant>,
    has_begun: bool,
    has_ended: bool,
    /// Why the latest window was cut short.
    setback: Option<String>,
}

impl Settling {
    /// Looks at the canary's pods if that is due, and notes in `observation` what is still awaited.
    pub async fn update(
        &mut self,
        context: &RunContext<'_>,
        time: Duration,
        track: &Track,
        observation: &mut Observation,
    ) {
        if time.is_zero() || track.weight > 0 {
            self.has_ended = true;
        }
        if !self.has_ended && self.looked_at.is_none_or(|at| at.elapsed() >= BETWEEN_LOOKS) {
            self.look(context, time, observation).await;
        }
        let observed = &mut observation.observed;
        if self.has_begun {
            observed.settling_time = SignedDuration::try_from(time).unwrap_or(SignedDuration::MAX);
        }
        if !self.has_ended {
            let text = format!("seeing that the canary's pods stay up for {}", humantime::format_duration(time));
            observed.settling = Some(match &self.setback {
                Some(setback) => format!("{text}, after {setback}"),
                None => text,
            });
        }
    }

    async fn look(&mut self, context: &RunContext<'_>, time: Duration, observation: &Observation) {
        let Some(deployment) = &observation.deployment else { return };
        let pods = observation.observed.canary;
        // Without a router, there may be no room for a second pod until a stable one has given way to the first.
        let needed = if observation.has_router { pods.replicas.max(1) } else { 1 };
        let is_ready = pods.is_current && pods.available >= needed;
        if !is_ready && !self.has_begun {
            return;
        }
        let asked_at = Instant::now();
        self.looked_at = Some(asked_at);
        // A look that fails is made again, and the window does not end without one.
        let Ok(mut sightings) = sight(context.cluster, context.app, &[deployment]).await else { return };
        let Some(sighting) = sightings.remove(&deployment.id()) else { return };
        if let Some(setback) = self.window.observe(&sighting, is_ready, asked_at, Instant::now()) {
            self.setback = Some(setback.text);
        }
        if !self.has_begun {
            self.has_begun = true;
            (context.emit)(Event::Settling { objects: vec![deployment.id()], time, frees_dependents: false });
        }
        if self.window.has_lasted(time) {
            self.has_ended = true;
            (context.emit)(Event::Settled);
        }
    }
}
