//! What filters leave for later steps. A request that meets none has none of this.

use crate::wire::RequestHead;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderValue;

use super::affinity::Session;
use super::auth_cache::AuthResponse;
use super::failure::Failure;
use super::rate_limit::Permit;
use super::routes::LocalRoute;
use super::variables::MAX_TEXT;
use crate::model::{
    ApplyWhen, BandwidthLimit, Compression, ErrorPages, HeaderEdit, Name, ResponseHeaderEdit,
    SplitPreference,
};
use crate::telemetry::SpanContext;
use crate::upstream::{InFlight, Pool};

#[derive(Default)]
pub(super) struct FilterState {
    /// What the client asked for.
    pub(super) host: Option<HeaderValue>,
    pub(super) target: Option<String>,
    pub(super) matched_as: Option<Name>,

    /// The routes with filters that a request with a body passed before its last route.
    pub(super) earlier_routes: Vec<Rc<LocalRoute>>,
    /// Those with filters for the reply, in the order in which the request passed them.
    pub(super) response_filter_routes: Vec<Rc<LocalRoute>>,
    /// Those inside branches that were taken.
    pub(super) branch_edits: Vec<Arc<ResponseHeaderEdit>>,
    /// Those that depend on the request.
    pub(super) response_edits: Vec<(HeaderEdit, ApplyWhen)>,
    pub(super) answer: Bytes,

    pub(super) groups: Vec<String>,
    pub(super) variables: BTreeMap<Name, Vec<u8>>,
    /// Of text made for variables and headers.
    made_bytes: usize,
    pub(super) user: Option<Name>,
    pub(super) certificate_status: &'static str,
    pub(super) auth_response: Option<Rc<AuthResponse>>,
    /// Time from the start of the request to the end of its authentication.
    pub(super) auth_time: Duration,
    /// Before it could be forwarded.
    pub(super) waited: Duration,
    pub(super) connect_time: Duration,

    pub(super) session: Option<Session>,
    pub(super) hash: Option<(u64, u8)>,
    pub(super) split_preference: Option<SplitPreference>,
    pub(super) avoids_empty_shares: bool,
    pub(super) permits: Vec<Permit>,
    pub(super) sends_proxy_protocol: bool,
    pub(super) skips_access_log: bool,
    /// If it is sampled for tracing.
    pub(super) span: Option<Box<SpanContext>>,
    /// With this, it leaves the usual path for [`super::body_filters`].
    pub(super) body_filters: Option<BodyFilters>,
}

#[derive(Default)]
pub(super) struct BodyFilters {
    pub(super) max_body_size: Option<u64>,
    pub(super) buffers_body: bool,
    pub(super) compression: Option<Arc<Compression>>,
    pub(super) bandwidth_limit: Option<BandwidthLimit>,
    pub(super) error_pages: Option<(Arc<ErrorPages>, Rc<LocalRoute>)>,
    /// These wait for the whole body.
    pub(super) copies: Vec<MirrorRequest>,
}

/// A copy of a request, for a mirror.
pub(super) struct MirrorRequest {
    pub(super) route: Rc<LocalRoute>,
    pub(super) head: RequestHead,
}

impl FilterState {
    pub(super) fn body_filters(&mut self) -> &mut BodyFilters {
        self.body_filters.get_or_insert_default()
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
