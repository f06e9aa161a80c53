//! The state of one request. [`RequestContext::finish`] writes its metrics and access log line.

pub(crate) mod affinity;
pub(crate) mod connection;
pub(crate) mod connection_auth;
pub(crate) mod credentials;
pub(crate) mod custom_log;
pub(crate) mod filter_state;
pub(crate) mod forwarded;
pub(crate) mod measurement;
pub(crate) mod pinning;
pub(crate) mod rate_limit;
pub(crate) mod real_ip;
mod route_failure;
pub(crate) mod target;
pub(crate) mod variables;
pub(crate) mod whole_body;

use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use http::header::USER_AGENT;
use http::{HeaderName, Version};
use tokio::time::Instant;

use crate::proxy::error::failure::Failure;
use crate::proxy::worker::generated_headers::X_REQUEST_ID;
use crate::proxy::worker::routes::LocalRoute;
use crate::telemetry::{FailedRequest, LogEntry, Outcome, Sample, SpanContext, Tracer};
use crate::upstream::Endpoint;
use crate::wire::RequestHead;
use crate::wire::http1::NameCase;
use connection::{ConnectionInfo, DownstreamConnection, TrafficKind};
use filter_state::FilterState;
use forwarded::ClientInfo;
use variables::Variables;

pub(crate) struct RequestContext {
    pub(crate) started: Instant,
    pub(crate) client_info: ClientInfo,
    pub(crate) route: Option<Rc<LocalRoute>>,
    /// The state is allocated when it is first needed.
    pub(crate) filter_state: Option<Box<FilterState>>,
    /// The endpoint of the last attempt.
    pub(crate) endpoint: Option<Rc<Endpoint>>,
    pub(crate) response_delay: Option<Duration>,
    /// The status is 0 until the final response headers are sent to the client.
    pub(crate) outcome: Outcome,
}

impl RequestContext {
    /// Also sets the request's forwarded headers and request id.
    pub(crate) fn start(client: &DownstreamConnection, head: &mut RequestHead) -> Self {
        let mut client_info = forwarded::set_forwarded_headers(head, client);
        let http_options = &client.listener().http_options;
        client_info.has_generated_id = client
            .worker
            .generated_headers
            .set_request_id(&mut head.headers, http_options);
        if !http_options.keeps_header_case {
            head.name_case = NameCase::default();
        }
        Self::new(client_info)
    }

    pub(crate) fn from_peer(client: &ConnectionInfo) -> Self {
        Self::new(ClientInfo::peer(client))
    }

    #[inline]
    pub(crate) fn new(client_info: ClientInfo) -> Self {
        Self {
            started: Instant::now(),
            client_info,
            route: None,
            filter_state: None,
            endpoint: None,
            response_delay: None,
            outcome: Outcome::default(),
        }
    }

    #[inline(never)]
    pub(crate) fn begin_span(
        &mut self,
        tracer: &Tracer,
        client: &DownstreamConnection,
        head: &mut RequestHead,
    ) {
        if let Some(span) = tracer.begin(&mut head.headers, || {
            client.worker.generated_headers.random()
        }) {
            self.filter_state().span = Some(span.into());
        }
    }

    pub(crate) fn filter_state(&mut self) -> &mut FilterState {
        self.filter_state.get_or_insert_default()
    }

    /// The time that filters spend waiting counts against the route's total timeout.
    pub(crate) fn note_filter_wait(&mut self) {
        let elapsed = self.started.elapsed();
        let state = self.filter_state();
        (state.filter_wait_time, state.waited) = (elapsed, elapsed);
    }

    pub(crate) fn filter_wait_time(&self) -> Duration {
        self.filter_state
            .as_ref()
            .map_or(Duration::ZERO, |filter_state| filter_state.filter_wait_time)
    }

    pub(crate) fn address(&self, client: &ConnectionInfo) -> IpAddr {
        self.client_info.address.unwrap_or(client.ip)
    }

    /// Call this after the request has ended.
    pub(crate) fn sample(&self, client: &ConnectionInfo, head: &RequestHead) -> Sample {
        let filter_state = self
            .filter_state
            .as_deref()
            .filter(|_| self.endpoint.is_some());
        let since_sent = |time: Duration| Some(time.saturating_sub(filter_state?.waited));
        let fields = head
            .headers
            .iter()
            .filter(|(name, _)| !real_ip::replaces(client, name));
        let head_size = fields
            .map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len())
            .sum::<usize>()
            + head.target.len();
        Sample {
            status: self.outcome.status,
            duration: self.outcome.duration,
            backend_time: since_sent(self.outcome.duration),
            backend_head_time: self.response_delay.and_then(since_sent),
            backend_connect_time: filter_state.map(|filter_state| filter_state.connect_time),
            request_size: head_size as u64 + self.outcome.bytes_received,
            response_size: self.outcome.bytes_sent,
        }
    }

    #[inline]
    pub(crate) fn note_attempt(&mut self, endpoint: &Rc<Endpoint>) {
        self.endpoint = Some(endpoint.clone());
        self.outcome.zone = endpoint.zone.get();
        self.outcome.attempts += 1;
    }

    pub(crate) fn has_responded(&self) -> bool {
        self.outcome.status != 0
    }

    /// Updates the metrics, ends the span and writes the access log line. Returns the current time.
    pub(crate) fn finish(
        &mut self,
        client: &DownstreamConnection,
        head: &RequestHead,
        failure: Option<Failure>,
    ) -> Instant {
        let now = Instant::now();
        self.outcome.duration = now - self.started;
        let listener = client.listener();
        if let Some((status, reason)) =
            failure.map(|failure| failure.describe(&listener.http_options))
        {
            self.outcome.failure = Some(reason);
            self.outcome.is_backend_failure =
                status.is_server_error() && !failure.is_some_and(Failure::is_local);
            if !self.has_responded() {
                self.outcome.status = status.as_u16();
            }
        }
        let route = self.route.as_deref();
        route
            .map_or(&client.worker.unrouted, |route| &route.series)
            .record(&self.outcome);
        if let Some(share) = route.filter(|route| route.is_share && !self.was_rerouted_by(route)) {
            share.count_share(client.worker.index, &self.outcome);
        }
        if self.has_failed() || self.span().is_some() {
            self.report(client, head, failure);
        }
        if let Some(filter_state) = &self.filter_state {
            for share in &filter_state.rerouting_shares {
                share.count_share(client.worker.index, &self.outcome);
            }
            if let Some(details) = route.and_then(LocalRoute::details) {
                details.record(
                    client.worker.index,
                    &head.method,
                    &self.sample(client, head),
                );
            }
            if let Some(measured) = &filter_state.measured {
                measured.record(self, client.worker.index);
            }
            if filter_state.skips_access_log {
                return now;
            }
        }
        if let Some(log) = &client.worker.access_log {
            if let Some(form) = &listener.http_options.log_line {
                custom_log::write(form, Variables::new(client, head, self))
                    .inspect(|line| log.write_line(line));
                return now;
            }
            self.with_entry(client, head, failure, |entry| log.write(entry));
        }
        now
    }

    /// The request stays on such a share if the other table has no rule for it.
    fn was_rerouted_by(&self, share: &LocalRoute) -> bool {
        let last = (self.filter_state.as_ref()).and_then(|state| state.rerouting_shares.last());
        last.is_some_and(|last| std::ptr::eq(&**last, share))
    }

    fn span(&self) -> Option<&SpanContext> {
        self.filter_state.as_ref()?.span.as_deref()
    }

    /// Ends the request's span, and records a failed request for the admin page and for Events.
    #[cold]
    fn report(&self, client: &DownstreamConnection, head: &RequestHead, failure: Option<Failure>) {
        if let Some(Failure::Overloaded(_)) = failure {
            client.worker.metrics().shed_requests.add(1);
        }
        route_failure::record(self, failure, &client.worker.metrics().route_failures);
        self.with_entry(client, head, failure, |entry| {
            if let Some((span, tracer)) = self.span().zip(client.worker.tracer.as_ref()) {
                tracer.end(span, entry);
            }
            if self.has_failed() {
                client.worker.metrics().failures.add(FailedRequest {
                    request: entry.into(),
                    listener: client.listener().name_and_table.clone(),
                });
            }
        });
    }

    fn has_failed(&self) -> bool {
        self.outcome.failure.is_some() || self.outcome.is_server_error()
    }

    #[inline]
    fn with_entry(
        &self,
        client: &DownstreamConnection,
        head: &RequestHead,
        failure: Option<Failure>,
        read: impl FnOnce(&LogEntry<'_>),
    ) {
        let (variables, route) = (Variables::new(client, head, self), self.route.as_deref());
        // Among a few fields, a scan is quicker than hashing.
        let field = |wanted: &HeaderName| {
            head.headers
                .iter()
                .find_map(|(name, value)| (name == wanted).then_some(value.as_bytes()))
        };
        let client_info = self.client_info.address.map(|address| address.to_string());
        let original = variables.original_target();
        read(&LogEntry {
            request_id: field(&X_REQUEST_ID).unwrap_or_default(),
            client: client_info
                .as_ref()
                .map_or(client.address.as_bytes(), String::as_bytes),
            scheme: match (client.traffic, self.client_info.used_tls) {
                (TrafficKind::Http, true) => "https",
                (TrafficKind::Http, false) => "http",
                (TrafficKind::Bytes, true) => "tls",
                (TrafficKind::Bytes, false) => "tcp",
                (TrafficKind::Datagrams, _) => "udp",
            },
            protocol: match (client.traffic, head.version) {
                (TrafficKind::Bytes, _) => "TCP",
                (TrafficKind::Datagrams, _) => "UDP",
                (_, Version::HTTP_2) => "HTTP/2",
                (_, Version::HTTP_10) => "HTTP/1.0",
                _ => "HTTP/1.1",
            },
            // A request that could not be parsed has only default values, so no method is logged.
            method: if head.target.is_empty() {
                ""
            } else {
                head.method.as_str()
            },
            host: variables
                .original_host()
                .map_or(b"", |host| target::without_credentials(host.as_bytes())),
            path: memchr::memchr2(b'?', b'#', original.as_bytes())
                .map_or(original, |end| &original[..end]),
            user_agent: field(&USER_AGENT),
            identity: (self.filter_state.as_ref()).and_then(|state| state.user.as_deref()),
            rule: route.map(LocalRoute::rule),
            backend: route.and_then(|route| Some(&*route.pool.as_ref()?.name)),
            endpoint: self.endpoint.as_ref().map(|endpoint| &*endpoint.name),
            response_delay: self.response_delay,
            failure_detail: failure.and_then(Failure::detail).as_deref(),
            outcome: &self.outcome,
            trace_id: self.span().map(|span| span.trace_id),
        });
    }
}
