//! The pause before another attempt. Each caller keeps its own policy of what is tried again, and how often.

use std::time::Duration;

/// A pause that doubles with each failure in a row, up to a limit.
#[derive(Clone, Copy, Debug)]
pub struct BackOff {
    pub first: Duration,
    pub longest: Duration,
}

impl BackOff {
    /// The pause after `failures` failures in a row. The first failure gives the first pause.
    pub fn after(self, failures: u32) -> Duration {
        let factor = 2_u32.saturating_pow(failures.saturating_sub(1));
        self.first.saturating_mul(factor).min(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_the_limit() {
        let back_off = BackOff { first: Duration::from_secs(5), longest: Duration::from_secs(30) };
        let seconds = [0, 1, 2, 3, 4, u32::MAX].map(|failures| back_off.after(failures).as_secs());
        assert_eq!(seconds, [5, 5, 10, 20, 30, 30]);
    }
}
