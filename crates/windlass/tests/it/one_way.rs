//! Every command and the agent deploy in one way: with the same masking, events, checks and stages.

mod agents;
mod events;
mod flags;
mod masking;
mod narrowed;
mod stages;

use crate::agent::rig::Agent;
use crate::fixtures::text;
use crate::support::eventually;

impl Agent {
    /// Waits until just these apps are in the state, where an app counts once for each of its targets.
    #[track_caller]
    fn wait_for_state(&self, state: &str, apps: &[&str]) {
        eventually(&format!("{apps:?} are {state}"), || (self.apps(state) == apps).then_some(()));
    }

    /// Returns the reason of each notice so far.
    fn reasons(&self) -> Vec<String> {
        self.lines().iter().map(|line| text(&line["reason"]).into()).collect()
    }
}
