//! Settings that no API owns, and the filters that they become.

pub(super) mod access;
pub(super) mod annotations;

use std::time::Duration;

pub(super) const MAX_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);
pub(super) const MAX_RETRIES: u8 = 10;
