//! Limits on timeouts and retries. Every API parses its settings into `ForwardOptions`.

use std::sync::Arc;
use std::time::Duration;

use crate::model::ForwardOptions;

pub(crate) const MAX_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);
pub(crate) const MAX_RETRIES: u8 = 10;

/// Returns the options as a rule stores them. A rule with the default options stores nothing.
pub(crate) fn for_rule(options: ForwardOptions) -> Option<Arc<ForwardOptions>> {
    (options != ForwardOptions::default()).then(|| options.into())
}
