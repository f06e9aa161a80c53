//! What filters leave for later steps. A request that meets none has none of this.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderValue;

use super::affinity::Session;
use super::auth_call::AuthReply;
use super::facts::MAX_TEXT;
use super::failure::Failure;
use super::limiter::Seat;
use super::mirror::Copy;
use super::routes::LocalRoute;
use crate::model::{Amendment, Compression, ErrorPages, HeaderEdit, Name, Occasion, Pace, Steer};
use crate::telemetry::SpanContext;
use crate::upstream::{InFlight, Pool};

#[derive(Default)]
pub(super) struct Marks {
    /// What the client asked for.
    pub(super) host: Option<HeaderValue>,
    pub(super) target: Option<String>,
    pub(super) matched_as: Option<Name>,

    /// The routes with filters that a request with a body passed before its last route.
    pub(super) earlier_routes: Vec<Rc<LocalRoute>>,
    /// Those with filters for the reply, in the order in which the request passed them.
    pub(super) replying: Vec<Rc<LocalRoute>>,
    /// Those inside branches that were taken.
    pub(super) amendments: Vec<Arc<Amendment>>,
    /// Those that depend on the request.
    pub(super) reply_edits: Vec<(HeaderEdit, Occasion)>,
    pub(super) answer: Bytes,

    pub(super) groups: Vec<String>,
    pub(super) variables: BTreeMap<Name, Vec<u8>>,
    /// Of text made for variables and headers.
    made_bytes: usize,
    pub(super) user: Option<Name>,
    pub(super) certificate_verdict: &'static str,
    pub(super) auth_reply: Option<Rc<AuthReply>>,
    /// The index of the filter that is waiting.
    pub(super) paused_at: usize,
    /// Time from the start of the request to the end of its authentication.
    pub(super) auth_time: Duration,
    /// Before it could be forwarded.
    pub(super) waited: Duration,
    pub(super) connect_time: Duration,

    pub(super) session: Option<Session>,
    pub(super) hash: Option<(u64, u8)>,
    pub(super) steer: Option<Steer>,
    pub(super) avoids_empty_shares: bool,
    pub(super) seats: Vec<Seat>,
    pub(super) announces_client: bool,
    pub(super) is_unlogged: bool,
    /// If it is sampled for tracing.
    pub(super) span: Option<Box<SpanContext>>,
    /// With this, it leaves the usual path for [`super::care`].
    pub(super) care: Option<Care>,
}

#[derive(Default)]
pub(super) struct Care {
    pub(super) max_body_size: Option<u64>,
    pub(super) gathers_body: bool,
    pub(super) compression: Option<Arc<Compression>>,
    pub(super) pace: Option<Pace>,
    pub(super) error_pages: Option<(Arc<ErrorPages>, Rc<LocalRoute>)>,
    /// These wait for the whole body.
    pub(super) copies: Vec<Copy>,
}

impl Marks {
    pub(super) fn care(&mut self) -> &mut Care {
        self.care.get_or_insert_default()
    }

    pub(super) fn charge(&mut self, bytes: usize) -> Result<(), Failure> {
        self.made_bytes += bytes;
        (self.made_bytes <= MAX_TEXT)
            .then_some(())
            .ok_or(Failure::HeadTooLarge)
    }

    /// The endpoint that its session or its hash leads to.
    #[cold]
    pub(super) fn endpoint_in(&self, pool: &Pool) -> Option<InFlight> {
        let of_session = self
            .session
            .as_ref()
            .and_then(|session| session.endpoint_in(pool));
        of_session.or_else(|| {
            self.hash
                .and_then(|(key, among)| pool.pick_by_hash(key, among.into()))
        })
    }
}
