//! Decides how long a post to a chat waits for more messages, so that one commit's apps share it.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;

use crate::Message;

const QUIET_FOR: Duration = Duration::from_secs(3);
const GATHERED_FOR_AT_MOST: Duration = Duration::from_secs(15);

pub(crate) struct Gathering {
    began: Instant,
    /// When the last message came that was no repeat.
    latest: Instant,
    seen: HashSet<String>,
}

impl Gathering {
    pub fn new(first: &Message, now: Instant) -> Self {
        let mut gathering = Self { began: now, latest: now, seen: HashSet::new() };
        gathering.note(first, now);
        gathering
    }

    /// Lasting trouble is said again at each fetch, which must not hold the post up.
    pub fn note(&mut self, message: &Message, now: Instant) {
        if self.seen.insert(format!("{:?} {:?} {}", message.unit(), message.event, message.occasion)) {
            self.latest = now;
        }
    }

    pub fn due(&self) -> Instant {
        (self.latest + QUIET_FOR).min(self.began + GATHERED_FOR_AT_MOST)
    }
}

#[cfg(test)]
mod tests {
    use windlass_formats::reason::Reason;

    use super::*;
    use crate::message::tests::message;

    #[test]
    fn only_what_is_new_puts_a_post_off() {
        let began = Instant::now();
        let after = |seconds| began + Duration::from_secs(seconds);
        let mut gathering = Gathering::new(&message(Reason::BadCommit, "a"), began);
        for (occasion, at, due) in [("a", 2, 3), ("b", 2, 5), ("a", 4, 5), ("b", 4, 5), ("c", 14, 15)] {
            gathering.note(&message(Reason::BadCommit, occasion), after(at));
            assert_eq!(gathering.due(), after(due));
        }
    }
}
