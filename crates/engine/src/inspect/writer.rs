//! Tells whether the run that a record names as its writer is still alive. One that was killed leaves its name there.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use windlass_manifest::Object;

use crate::lease::{DURATION, duration_of, holder_of};

/// How far this machine's clock may be ahead of the writer's.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// Follows the renewals of an app's lock. As in a wait for the lock, they are timed on this machine's clock.
#[derive(Default)]
pub(super) struct WriterWatch {
    last_renewal: Option<Renewal>,
}

struct Renewal {
    /// The time that the Lease has. It is empty if the Lease could not be read.
    stamp: String,
    seen_at: Instant,
}

impl WriterWatch {
    /// Takes in a reading of the lock's Lease, and says whether somebody still renews it.
    pub fn is_alive<E>(&mut self, reading: Result<Option<Object>, E>, now: Instant, time: Timestamp) -> bool {
        let lease = match reading {
            Ok(Some(lease)) if holder_of(&lease).is_some() => lease,
            Ok(_) => return false,
            Err(_) => {
                let renewal = self.last_renewal.get_or_insert(Renewal { stamp: String::new(), seen_at: now });
                return now - renewal.seen_at < DURATION;
            }
        };
        let stamp = lease.str_at(&["spec", "renewTime"]).unwrap_or_default();
        let duration = duration_of(&lease);
        let mut seen_at = now;
        match &self.last_renewal {
            Some(renewal) if renewal.stamp == stamp => return now - renewal.seen_at < duration,
            Some(_) => {}
            // A Lease that has run out long ago by any clock need not be waited out.
            None if age_of(stamp, time) > duration.saturating_add(CLOCK_SKEW) => {
                seen_at = now.checked_sub(duration).unwrap_or(now);
            }
            None => {}
        }
        self.last_renewal = Some(Renewal { stamp: stamp.into(), seen_at });
        now - seen_at < duration
    }
}

fn age_of(stamp: &str, time: Timestamp) -> Duration {
    let Ok(renewed) = stamp.parse::<Timestamp>() else { return Duration::ZERO };
    Duration::try_from(time.duration_since(renewed)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_writer_is_alive_for_as_long_as_it_renews_its_lock() {
        let time = |second| Timestamp::from_second(second).unwrap();
        // Each reading is the second at which it is taken, and the second at which the Lease was last renewed.
        for (case, readings, want) in [
            ("renewed", [(100, 99), (114, 113), (128, 127)], [true, true, true]),
            ("killed", [(100, 99), (114, 99), (115, 99)], [true, true, false]),
            ("killed long ago", [(900, 99), (901, 99), (902, 99)], [false, false, false]),
            ("with a clock that is far behind", [(900, 99), (903, 102), (906, 105)], [false, true, true]),
        ] {
            let start = Instant::now();
            let mut watch = WriterWatch::default();
            let found = readings.map(|(second, renewed)| {
                let lease = json!({"spec": {"holderIdentity": "run", "renewTime": time(renewed)}});
                let now = start + Duration::from_secs(second);
                watch.is_alive::<()>(Ok(Some(lease.into())), now, time(second as i64))
            });
            assert_eq!(found, want, "{case}");
        }
        assert!(!WriterWatch::default().is_alive::<()>(Ok(None), Instant::now(), time(0)));
    }
}
