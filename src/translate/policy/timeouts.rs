//! Limits on timeouts and retries. Every API parses its settings into `ForwardOptions`.

use std::time::Duration;

pub(crate) const MAX_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);
pub(crate) const MAX_RETRIES: u8 = 10;
