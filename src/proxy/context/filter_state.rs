//! What filters leave for later steps. A request that meets none has none of this.

use super::affinity::Session;
use super::variables::MAX_TEXT;
use crate::proxy::error::failure::Failure;
use crate::proxy::worker::auth_cache::AuthResponse;
use crate::proxy::worker::rate_limit::Permit;
use crate::proxy::worker::routes::LocalRoute;
use crate::wire::RequestHead;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderValue;

use crate::model::{
    ApplyWhen, BandwidthLimit, Compression, ErrorPages, HeaderEdit, Name, ResponseHeaderEdit,
    SplitPreference,
};
use crate::telemetry::SpanContext;
use crate::upstream::{InFlight, Pool};

#[derive(Default)]
pub(crate) struct FilterState {
    /// What the client asked for.
    pub(crate) host: Option<HeaderValue>,
    pub(crate) target: Option<String>,
    pub(crate) matched_as: Option<Name>,

    /// The routes with filters that a request with a body passed before its last route.
    pub(crate) earlier_routes: Vec<Rc<LocalRoute>>,
    /// Those with filters for the reply, in the order in which the request passed them.
    pub(crate) response_filter_routes: Vec<Rc<LocalRoute>>,
    /// Those inside branches that were taken.
    pub(crate) branch_edits: Vec<Arc<ResponseHeaderEdit>>,
    /// Those that depend on the request.
    pub(crate) response_edits: Vec<(HeaderEdit, ApplyWhen)>,
    pub(crate) answer: Bytes,

    pub(crate) groups: Vec<String>,
    pub(crate) variables: BTreeMap<Name, Vec<u8>>,
    /// Of text made for variables and headers.
    made_bytes: usize,
    pub(crate) user: Option<Name>,
    pub(crate) certificate_status: &'static str,
    pub(crate) auth_response: Option<Rc<AuthResponse>>,
    /// Time from the start of the request to the end of its authentication.
    pub(crate) auth_time: Duration,
    /// Before it could be forwarded.
    pub(crate) waited: Duration,
    pub(crate) connect_time: Duration,

    pub(crate) session: Option<Session>,
    pub(crate) hash: Option<(u64, u8)>,
    pub(crate) split_preference: Option<SplitPreference>,
    pub(crate) avoids_empty_shares: bool,
    pub(crate) permits: Vec<Permit>,
    pub(crate) sends_proxy_protocol: bool,
    pub(crate) skips_access_log: bool,
    /// If it is sampled for tracing.
    pub(crate) span: Option<Box<SpanContext>>,
    /// With this, it leaves the usual path for [`super::body_filters`].
    pub(crate) body_filters: Option<BodyFilters>,
}

#[derive(Default)]
pub(crate) struct BodyFilters {
    pub(crate) max_body_size: Option<u64>,
    pub(crate) buffers_body: bool,
    pub(crate) compression: Option<Arc<Compression>>,
    pub(crate) bandwidth_limit: Option<BandwidthLimit>,
    pub(crate) error_pages: Option<(Arc<ErrorPages>, Rc<LocalRoute>)>,
    /// These wait for the whole body.
    pub(crate) copies: Vec<MirrorRequest>,
}

/// A copy of a request, for a mirror.
pub(crate) struct MirrorRequest {
    pub(crate) route: Rc<LocalRoute>,
    pub(crate) head: RequestHead,
}

impl FilterState {
    pub(crate) fn body_filters(&mut self) -> &mut BodyFilters {
        self.body_filters.get_or_insert_default()
    }

    pub(crate) fn charge(&mut self, bytes: usize) -> Result<(), Failure> {
        self.made_bytes += bytes;
        (self.made_bytes <= MAX_TEXT)
            .then_some(())
            .ok_or(Failure::HeadTooLarge)
    }

    /// The endpoint that its session or its hash leads to.
    #[cold]
    pub(crate) fn endpoint_in(&self, pool: &Pool) -> Option<InFlight> {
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
