//! Says that requests are being sent again, without a line for each of a thousand.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use windlass_engine::Retry;

use super::terminal::{self, NOTABLE, paint, printable};

const QUIET_FOR: Duration = Duration::from_secs(5);

pub fn tell(retry: Retry) {
    static TOLD: Mutex<Vec<(String, Instant)>> = Mutex::new(Vec::new());
    let Retry { request, reason, failures, pause } = retry;
    let mut told = TOLD.lock().unwrap_or_else(PoisonError::into_inner);
    told.retain(|(_, at)| at.elapsed() < QUIET_FOR);
    if told.iter().all(|(known, _)| *known != reason) {
        let text = format!("{request}: {reason}; attempt {} in {:.1}s", failures + 1, pause.as_secs_f32());
        terminal::tell(&format!("{}: {}\n", paint(NOTABLE, "retrying"), printable(text)));
        told.push((reason, Instant::now()));
    }
}
