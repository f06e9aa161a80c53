use std::sync::Arc;
use std::time::Duration;

use super::limits::Limits;
use crate::model::{ConnectionOption, ForwardOptions, Http1Options, Retry};
use crate::wire::http1::RequestStyle;

const DEFAULT_RETRIES: u8 = 2;

/// How long a request waits for its backend, how often it tries, and how it uses a connection.
pub(crate) struct Timeouts {
    pub(crate) connect_timeout: Duration,
    pub(crate) reply_timeout: Duration,
    pub(crate) send_timeout: Duration,
    pub(crate) stream_idle_timeout: Duration,
    pub(crate) total_timeout: Option<Duration>,
    pub(crate) attempt_timeout: Option<Duration>,
    pub(crate) attempt_ends_at_headers: bool,
    pub(crate) upload_timeout: Option<Duration>,
    /// Whether `total_timeout`, `attempt_timeout` or `upload_timeout` is set.
    pub(crate) has_deadline: bool,
    pub(crate) retries: u8,
    pub(crate) retry: Option<Arc<Retry>>,
    pub(crate) http1: Http1Options,
    pub(crate) request_style: RequestStyle,
}

impl Timeouts {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            connect_timeout: limits.connect_timeout,
            reply_timeout: limits.reply_timeout,
            send_timeout: limits.reply_timeout,
            stream_idle_timeout: limits.stream_idle_timeout,
            total_timeout: None,
            attempt_timeout: None,
            attempt_ends_at_headers: false,
            upload_timeout: None,
            has_deadline: false,
            retry: None,
            retries: DEFAULT_RETRIES,
            http1: Http1Options::default(),
            request_style: RequestStyle::PLAIN,
        }
    }

    pub(crate) fn with_options(&self, forward_options: &ForwardOptions) -> Self {
        Self {
            connect_timeout: forward_options
                .connect_timeout
                .unwrap_or(self.connect_timeout),
            reply_timeout: forward_options.reply_timeout.unwrap_or(self.reply_timeout),
            send_timeout: forward_options
                .send_timeout
                .or(forward_options.reply_timeout)
                .unwrap_or(self.send_timeout),
            stream_idle_timeout: (forward_options.stream_idle_timeout)
                .unwrap_or(self.stream_idle_timeout),
            total_timeout: forward_options.total_timeout,
            attempt_timeout: forward_options.attempt_timeout,
            attempt_ends_at_headers: forward_options.attempt_ends_at_headers,
            upload_timeout: forward_options.upload_timeout,
            has_deadline: forward_options
                .total_timeout
                .or(forward_options.attempt_timeout)
                .or(forward_options.upload_timeout)
                .is_some(),
            retry: forward_options.retry.clone(),
            retries: forward_options.retries.unwrap_or(self.retries),
            http1: forward_options.http1,
            request_style: request_style(forward_options.http1),
        }
    }
}

pub(crate) fn request_style(options: Http1Options) -> RequestStyle {
    RequestStyle {
        prefers_http10: options.uses_http10,
        connection: options.connection.map(|option| match option {
            ConnectionOption::KeepAlive => "keep-alive",
            ConnectionOption::Close => "close",
        }),
        overrides_upgrade: options.overrides_upgrade,
        is_minimal: options.is_minimal,
    }
}
