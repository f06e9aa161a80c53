//! What became of a request, for metrics and the access log.

use std::rc::Rc;
use std::time::Duration;

use http::header::USER_AGENT;
use http::{HeaderName, HeaderValue, Version};
use tokio::time::Instant;

use super::affinity::Session;
use super::connection::{Client, Traffic};
use super::failure::Failure;
use super::forwarded::{self, Sender};
use super::headers::X_REQUEST_ID;
use super::mirror::Copy;
use super::routes::LocalRoute;
use crate::model::HeaderEdit;
use crate::telemetry::{LogEntry, Outcome};
use crate::upstream::Endpoint;
use crate::wire::RequestHead;

pub(super) struct Record {
    pub(super) started: Instant,
    pub(super) sender: Sender,
    pub(super) route: Option<Rc<LocalRoute>>,
    /// Only if a filter has left any.
    pub(super) traces: Option<Box<Traces>>,
    /// The last one tried.
    pub(super) endpoint: Option<Rc<Endpoint>>,
    pub(super) reply_delay: Option<Duration>,
    /// Its status is 0 until a final head has gone to the client.
    pub(super) outcome: Outcome,
}

#[derive(Default)]
pub(super) struct Traces {
    /// What the client asked for.
    pub(super) host: Option<HeaderValue>,
    pub(super) path: Option<String>,
    /// Those with filters for the reply, in the order in which the request passed them.
    pub(super) replying: Vec<Rc<LocalRoute>>,
    /// Those that depend on the request.
    pub(super) reply_edits: Vec<HeaderEdit>,
    pub(super) session: Option<Session>,
    /// These wait for the whole body.
    pub(super) copies: Vec<Copy>,
}

impl Record {
    /// Also stamps the request with its sender and an id.
    pub(super) fn start(client: &Client, head: &mut RequestHead) -> Self {
        let sender = forwarded::stamp(head, client);
        let manners = &client.listener().manners;
        client
            .worker
            .stamps
            .stamp_request(&mut head.headers, manners);
        Self::new(sender)
    }

    pub(super) fn unstamped(client: &Client) -> Self {
        Self::new(Sender {
            address: None,
            used_tls: client.is_tls(),
        })
    }

    #[inline]
    fn new(sender: Sender) -> Self {
        Self {
            started: Instant::now(),
            sender,
            route: None,
            traces: None,
            endpoint: None,
            reply_delay: None,
            outcome: Outcome::default(),
        }
    }

    pub(super) fn traces(&mut self) -> &mut Traces {
        self.traces.get_or_insert_default()
    }

    #[inline]
    pub(super) fn session(&self) -> Option<&Session> {
        self.traces.as_ref()?.session.as_ref()
    }

    #[inline]
    pub(super) fn note_attempt(&mut self, endpoint: &Rc<Endpoint>) {
        self.endpoint = Some(endpoint.clone());
        self.outcome.zone = endpoint.zone.get();
        self.outcome.attempts += 1;
    }

    pub(super) fn has_replied(&self) -> bool {
        self.outcome.status != 0
    }

    /// Returns the time now.
    pub(super) fn finish(
        &mut self,
        client: &Client,
        head: &RequestHead,
        failure: Option<Failure>,
    ) -> Instant {
        let now = Instant::now();
        self.outcome.duration = now - self.started;
        let listener = client.listener();
        if let Some((status, reason)) = failure.map(|failure| failure.describe(&listener.manners)) {
            self.outcome.failure = Some(reason);
            self.outcome.is_cut_by_backend = status.is_server_error();
            if !self.has_replied() {
                self.outcome.status = status.as_u16();
            }
        }
        let route = self.route.as_deref();
        route
            .map_or(&client.worker.unrouted, |route| &route.series)
            .record(&self.outcome);
        if let Some(log) = &client.worker.access_log {
            // Among a few fields, a scan is quicker than hashing.
            let field = |wanted: &HeaderName| {
                head.headers
                    .iter()
                    .find_map(|(name, value)| (name == wanted).then_some(value.as_bytes()))
            };
            let sender = self.sender.address.map(|address| address.to_string());
            let traces = self.traces.as_deref();
            log.write(&LogEntry {
                request_id: field(&X_REQUEST_ID).unwrap_or_default(),
                client: sender
                    .as_ref()
                    .map_or(client.address.as_bytes(), String::as_bytes),
                scheme: match (client.traffic, self.sender.used_tls) {
                    (Traffic::Http, true) => "https",
                    (Traffic::Http, false) => "http",
                    (Traffic::Bytes, true) => "tls",
                    (Traffic::Bytes, false) => "tcp",
                    (Traffic::Datagrams, _) => "udp",
                },
                protocol: match (client.traffic, head.version) {
                    (Traffic::Bytes, _) => "TCP",
                    (Traffic::Datagrams, _) => "UDP",
                    (_, Version::HTTP_2) => "HTTP/2",
                    (_, Version::HTTP_10) => "HTTP/1.0",
                    _ => "HTTP/1.1",
                },
                // An unreadable head has only defaults.
                method: if head.target.is_empty() {
                    ""
                } else {
                    head.method.as_str()
                },
                host: (traces
                    .and_then(|traces| traces.host.as_ref())
                    .or(head.host.as_ref()))
                .map_or(b"", |host| without_credentials(host.as_bytes())),
                path: Some(
                    traces
                        .and_then(|traces| traces.path.as_deref())
                        .unwrap_or(head.path()),
                )
                .filter(|path| path.starts_with('/'))
                .unwrap_or_default(),
                user_agent: field(&USER_AGENT),
                rule: route.map(LocalRoute::rule),
                backend: route.and_then(|route| Some(&*route.pool.as_ref()?.name)),
                endpoint: self.endpoint.as_ref().map(|endpoint| &*endpoint.name),
                reply_delay: self.reply_delay,
                failure_detail: failure.and_then(Failure::detail).as_deref(),
                outcome: &self.outcome,
            });
        }
        now
    }
}

fn without_credentials(authority: &[u8]) -> &[u8] {
    memchr::memrchr(b'@', authority).map_or(authority, |at| &authority[at + 1..])
}
