//! The commands that an app is open to right now, and what each is pinned to.

use windlass_deploy::Seen;
use windlass_deploy::fleet::{FleetApp, Sync};

use crate::visitors::digest;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Command {
    Promote,
    Abort,
    Suspend,
    Resume,
}

/// A command, and what it would act on.
pub(crate) struct Offer {
    pub command: Command,
    /// What the engine checks once more, as it writes.
    pub seen: Option<Seen>,
    /// A form sends this back, and is refused if the app has another by then.
    pub pin: String,
}

impl Command {
    pub const ALL: [Self; 4] = [Self::Promote, Self::Abort, Self::Suspend, Self::Resume];

    /// The end of the command's path.
    pub fn path(self) -> &'static str {
        match self {
            Self::Promote => "/promote",
            Self::Abort => "/abort",
            Self::Suspend => "/suspend",
            Self::Resume => "/resume",
        }
    }

    pub fn of_path(path: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|command| path.ends_with(command.path()))
    }

    pub fn offer(self, row: &FleetApp) -> Option<Offer> {
        let offer =
            |seen, facts: String| Some(Offer { command: self, seen, pin: digest(&format!("{self:?} {facts}")) });
        if matches!(row.state.sync, Sync::Unknown | Sync::Loading | Sync::Deleting) {
            return None;
        }
        let deployment = row.deployment();
        let canary = deployment.and_then(|it| it.canary.as_ref());
        let rollouts = deployment.iter().flat_map(|it| &it.rollouts).filter(|it| it.is_under_way && !it.is_aborted);
        let rollouts: Vec<_> = rollouts.map(|it| (&it.rollout, (self == Self::Promote).then_some(it.step))).collect();
        let suspension = deployment.map(|it| &it.summary.suspended);
        let gate =
            row.gate.as_ref().filter(|it| it.awaits_approval() || it.soak_left(jiff::Timestamp::now()).is_some());
        match (self, canary.filter(|it| it.withdrawn.is_none()), gate) {
            (Self::Suspend, ..) if suspension?.is_none() => offer(None, String::new()),
            (Self::Resume, ..) => offer(None, format!("{:?}", suspension?.as_ref()?)),
            (Self::Suspend, ..) => None,
            // An abort is meant for the canary at whatever step.
            (Self::Abort, Some(canary), _) => {
                offer(Some(Seen::Canary(canary.place.clone())), canary.place.started.to_string())
            }
            (Self::Promote, Some(canary), _) => {
                offer(Some(Seen::Canary(canary.place.clone())), format!("{:?}", canary.place))
            }
            (Self::Promote, None, Some(gate)) => {
                offer(Some(Seen::Release(gate.since)), format!("{} {}", gate.since, gate.awaits_approval()))
            }
            _ if rollouts.is_empty() => None,
            _ => offer(None, format!("{:?} {rollouts:?}", deployment?.summary.updated)),
        }
    }
}

impl Offer {
    /// The word on the button.
    pub fn verb(&self, row: &FleetApp) -> &'static str {
        match (self.command, &self.seen, &row.gate) {
            (Command::Promote, Some(Seen::Release(_)), Some(gate)) if gate.awaits_approval() => "Approve",
            (Command::Promote, Some(Seen::Release(_)), _) => "Skip the soak",
            (Command::Promote, ..) => "Promote",
            (Command::Abort, ..) => "Abort",
            (Command::Suspend, ..) => "Suspend",
            (Command::Resume, ..) => "Resume",
        }
    }
}
