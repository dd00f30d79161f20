//! The pauses of a wait that reads an object again and again.

use std::time::Duration;

use tokio::time::sleep;
use windlass_fetch::BackOff;

pub(super) const BACK_OFF: BackOff = BackOff { first: Duration::from_millis(25), longest: Duration::from_secs(1) };
/// A wait is reported once the pauses have grown this long.
const REPORTED_FROM_PAUSE: Duration = Duration::from_millis(800);

/// The growing pauses of one wait.
#[derive(Default)]
pub(super) struct Pauses(u32);

impl Pauses {
    /// Sleeps, and calls `report` first if the wait has become long.
    pub async fn pause(&mut self, report: impl FnOnce()) {
        self.0 += 1;
        let pause = BACK_OFF.after(self.0);
        if pause >= REPORTED_FROM_PAUSE {
            report();
        }
        sleep(pause).await;
    }
}
