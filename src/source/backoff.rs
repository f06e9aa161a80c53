use std::time::Duration;

const FIRST_DELAY: Duration = Duration::from_millis(200);
/// Short, because this is also how long catching up after an outage can take.
const LONGEST_DELAY: Duration = Duration::from_secs(8);

/// The delay after `failures` consecutive failures. It has jitter, so that replicas do not retry
/// together.
pub(crate) fn backoff(failures: u32) -> Duration {
    let doubled = FIRST_DELAY.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
    doubled
        .min(LONGEST_DELAY)
        .mul_f64(0.5 + fastrand::f64() / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_to_a_maximum() {
        fastrand::seed(1);
        assert!((FIRST_DELAY / 2..=FIRST_DELAY).contains(&backoff(1)));
        assert!(backoff(4) >= FIRST_DELAY * 4);
        assert!((LONGEST_DELAY / 2..=LONGEST_DELAY).contains(&backoff(u32::MAX)));
    }
}
