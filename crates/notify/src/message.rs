//! One thing to say, and whether a destination has heard it.

use jiff::Timestamp;
use windlass_deploy::Unit;
use windlass_fetch::git;
use windlass_formats::reason::Reason;

use crate::short_hash;

// These begin the states that a later message has to recognise. No hash begins so.
const IN_SYNC: &str = "ok";
const BAD: &str = "unread";
/// In the state of a release that is not in sync, this precedes the last state in which it was.
const AFTER: char = '+';

/// All its texts are masked, and hold no line of a pod's log.
#[derive(Clone, Debug)]
pub struct Message {
    pub event: Reason,
    pub time: Timestamp,
    pub app: Option<String>,
    pub target: Option<String>,
    pub revision: Option<u64>,
    pub commit: Option<String>,
    /// The first line of the commit's message, if the app's secret values at that commit are known.
    pub subject: Option<String>,
    pub text: String,
    /// What tells this occasion from others with the same event. Two with the same are one state.
    pub occasion: String,
    pub is_trouble: bool,
    /// It says that drift cannot be repaired, or can again. That is a state beside the release's and the health's.
    pub is_of_repair: bool,
    /// It tells of a prune that no new revision has come with. That says nothing of the release's state.
    pub is_of_prune: bool,
    /// The kind, namespace and name of the included document that the app comes from.
    pub document: Option<[String; 3]>,
}

/// What a message gives the state of. A later message on a topic replaces the earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Topic {
    Release,
    Health,
    Drift,
    Repair,
    Commit,
    Remote,
    /// Each occasion is a state of its own.
    Other,
}

/// What becomes of a message, given the state that was announced last.
#[derive(Debug, PartialEq)]
pub(crate) struct Verdict {
    /// The event to announce, if there is news.
    pub announce: Option<Reason>,
    /// The state to remember. It is `None` if there is nothing to.
    pub state: Option<String>,
    /// A commit has come after one that could not be read.
    pub mends_commit: bool,
}

impl Message {
    pub(crate) fn about(self, unit: Option<&Unit>) -> Self {
        let from = unit.and_then(|unit| unit.included.as_ref()).map(|app| &app.from);
        Self { document: from.map(|it| [&it.kind, &it.namespace, &it.name].map(String::clone)), ..self }
    }

    /// The app as `shop` or `shop/eu`.
    pub(crate) fn unit(&self) -> Option<String> {
        let app = self.app.as_ref()?;
        Some(self.target.as_ref().map_or_else(|| app.clone(), |target| format!("{app}/{target}")))
    }

    pub(crate) fn short_commit(&self) -> Option<String> {
        self.commit.as_deref().map(git::abbreviate)
    }

    fn topic(&self) -> Topic {
        use Reason::*;
        match self.event {
            _ if self.is_of_repair => Topic::Repair,
            _ if self.is_of_prune => Topic::Other,
            Applied | Deleted | InSync | Refused | Failed | RolledBack | Waiting | AwaitingApproval | Suspended
            | CanaryPaused | CanaryWithdrawn => Topic::Release,
            Unhealthy | Recovered => Topic::Health,
            DriftRepaired => Topic::Drift,
            BadCommit | NewCommit => Topic::Commit,
            FetchFailed | FetchRecovered => Topic::Remote,
            Replicas | LeaseNotRenewed | Orphaned | WatchFailed | Warning | CanaryMoved | CanaryMeasured => {
                Topic::Other
            }
        }
    }

    /// The key of the message's state in the ledger.
    pub(crate) fn key(&self, destination: &str) -> String {
        let topic = self.topic();
        let occasion =
            if topic == Topic::Other { format!("{:?} {}", self.event, self.occasion) } else { String::new() };
        short_hash(&format!("{destination} {:?} {topic:?} {occasion}", self.unit()))
    }

    /// Decides whether the message is news. `last` is the state of its topic that was announced last.
    pub(crate) fn judge(&self, last: Option<&str>) -> Verdict {
        let in_sync = format!("{IN_SYNC}{}", self.revision.unwrap_or_default());
        let state = match self.event {
            Reason::Applied | Reason::InSync => Some(in_sync.clone()),
            Reason::Recovered | Reason::FetchRecovered | Reason::Deleted => None,
            Reason::BadCommit => Some(format!("{BAD}{}", short_hash(&self.occasion))),
            event => Some(short_hash(&format!("{event:?} {}", self.occasion))),
        };
        let last_in_sync = last.and_then(|last| last.rsplit(AFTER).next()).filter(|last| last.starts_with(IN_SYNC));
        let last = last.and_then(|last| last.split(AFTER).next());
        let announce = match (self.event, last) {
            (Reason::Deleted, _) => Some(Reason::Deleted),
            _ if last == state.as_deref() => None,
            // An app of which nothing has been said yet is no news for being as it was.
            (Reason::InSync, None) => return Verdict { announce: None, state: None, mends_commit: false },
            // The revision was applied by a person, or by a replica that died before it could say so.
            (Reason::InSync, _) if last_in_sync.is_some_and(|last| last != in_sync) => Some(Reason::Applied),
            (event, _) => Some(event),
        };
        let mends_commit = self.event == Reason::NewCommit && last.is_some_and(|last| last.starts_with(BAD));
        let state = state.map(|state| match self.known_revision(last_in_sync, in_sync) {
            Some(known) => format!("{state}{AFTER}{known}"),
            None => state,
        });
        Verdict { announce, state, mends_commit }
    }

    /// What to keep beside a release's trouble, to tell later whether the revision that is in sync is a new one.
    fn known_revision(&self, last_in_sync: Option<&str>, own: String) -> Option<String> {
        use Reason::*;
        match (self.event, last_in_sync) {
            _ if self.topic() != Topic::Release => None,
            (Applied | InSync, _) => None,
            (RolledBack, _) if self.revision.is_some() => Some(own),
            (_, Some(last)) => Some(last.into()),
            // These name the revision that runs, and the next ones a revision that is not through.
            (Refused | Suspended, None) => Some(own),
            (Failed | AwaitingApproval | CanaryPaused, None) => Some(IN_SYNC.into()),
            _ => None,
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn message(event: Reason, text: &str) -> Message {
        Message {
            event,
            time: Timestamp::UNIX_EPOCH,
            app: Some("shop".into()),
            target: Some("eu".into()),
            revision: text.parse().ok(),
            commit: Some("0123456789abcdef".into()),
            subject: Some("Raise the limit".into()),
            text: text.into(),
            occasion: text.into(),
            is_trouble: event == Reason::Failed,
            is_of_repair: false,
            is_of_prune: false,
            document: None,
        }
    }

    #[test]
    fn each_change_of_state_is_announced_once() {
        use Reason::*;
        for (said, want) in [
            (&[(Applied, "1"), (InSync, "1"), (Applied, "2"), (Applied, "2")][..], &[Applied, Applied][..]),
            (&[(InSync, "1"), (InSync, "1"), (Recovered, "")], &[]),
            (
                &[(Failed, "2"), (Failed, "2"), (Failed, "3"), (Applied, "4"), (Failed, "3")],
                &[Failed, Failed, Applied, Failed],
            ),
            (&[(Refused, "1"), (InSync, "1"), (InSync, "1"), (Refused, "1")], &[Refused, InSync, Refused]),
            (&[(Applied, "2"), (Refused, "a"), (Refused, "a"), (InSync, "2")], &[Applied, Refused, InSync]),
            (&[(Applied, "2"), (Refused, "a"), (Refused, "b"), (InSync, "3")], &[Applied, Refused, Refused, Applied]),
            (&[(Refused, "a"), (InSync, "1"), (InSync, "1")], &[Refused, Applied]),
            (&[(Failed, "1"), (InSync, "1")], &[Failed, Applied]),
            (&[(Applied, "1"), (RolledBack, "3"), (InSync, "3")], &[Applied, RolledBack, InSync]),
            (&[(Applied, "1"), (InSync, "2"), (InSync, "2")], &[Applied, Applied]),
            (
                &[(Unhealthy, ""), (Applied, "1"), (Unhealthy, ""), (Recovered, ""), (Recovered, ""), (Unhealthy, "")],
                &[Unhealthy, Applied, Recovered, Unhealthy],
            ),
            (&[(Warning, "a"), (Warning, "b"), (Warning, "a")], &[Warning, Warning]),
        ] {
            let mut ledger = std::collections::HashMap::<String, Option<String>>::new();
            let mut announced = Vec::new();
            for (event, text) in said {
                let message = message(*event, text);
                let last = ledger.entry(message.key("slack")).or_default();
                let verdict = message.judge(last.as_deref());
                announced.extend(verdict.announce);
                *last = verdict.state;
            }
            assert_eq!(announced, want, "{said:?}");
        }
    }
}
