//! The body filters and metric labels of a rule.

use std::sync::Arc;

use http::{HeaderName, StatusCode};

use crate::model::{Backend, Name, Pattern, Template};

/// A filter that acts on the body of a request or a response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BodyFilter {
    /// Responds with 413 to a request body of more than this many bytes.
    LimitRequest(u64),
    /// Buffers a body of unknown length, so that the backend gets a `Content-Length`. It also buffers
    /// a body that an earlier filter mirrors, so that the copy can have a larger body.
    BufferRequest,
    /// Waits for the whole body, which later filters can then read. Responds with 413 to a body of
    /// more than this many bytes.
    ReadRequest(u64),
    /// Waits for this many bytes of the body, or for its end. The rest is streamed afterwards.
    ReadRequestStart(u64),
    /// Turns gRPC-Web into gRPC, unless the backend speaks only HTTP/1.1. Other requests are not
    /// changed.
    GrpcWeb,
    /// The first `Compress` filter whose coding the client accepts is used.
    Compress(Arc<Compression>),
    LimitBandwidth(BandwidthLimit),
    ErrorPages(Arc<ErrorPages>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Compression {
    pub coding: Coding,
    pub level: u32,
    pub min_length: u64,
    /// Media types, in lower case. `*` matches every type.
    pub types: Vec<Name>,
    pub options: CompressionOptions,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CompressionOptions {
    /// The compression to use if the client or the response does not suit this one.
    pub fallback: Option<Arc<Compression>>,
    /// Clients whose `User-Agent` matches get no compression.
    pub skipped_agents: Option<Pattern>,
    pub skips_http_10: bool,
    pub ignores_no_transform: bool,
    /// The response to a `HEAD` gets the headers of the compressed response.
    pub describes_head: bool,
    /// `Vary: Accept-Encoding` is the first `Vary` line, even if the backend has sent it too.
    pub prepends_vary: bool,
    /// The client's weights and order choose among the filters that have this option. Without it,
    /// the first filter that the client accepts is used.
    pub is_negotiated: bool,
    /// In a negotiation, this coding is preferred to other codings of the same weight.
    pub wins_ties: bool,
    /// A response without a media type is compressed too.
    pub includes_untyped: bool,
    /// If set, every status from 200 is compressed, except 204, 206 and these. Otherwise only 200,
    /// 403 and 404 are.
    pub skipped_statuses: Option<Vec<u16>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    Gzip,
    Brotli,
    Zstd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BandwidthLimit {
    pub bytes_per_second: u64,
    /// This many bytes are sent before the limit applies.
    pub after: u64,
}

/// Backends whose responses replace error responses. They get the status in `X-Code`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ErrorPages {
    /// For these statuses, the proxy requests `/` from the first backend that has endpoints.
    pub statuses: Vec<StatusCode>,
    pub backends: Vec<Backend>,
    /// The status that replaces an error while no backend has endpoints. If `None`, the error keeps
    /// its status whenever there is no page.
    pub otherwise: Option<StatusCode>,
    /// If false, only responses that the proxy generates are replaced.
    pub replaces_backends: bool,
    /// If true, a 401 leads to the rule's [`super::Auth::sign_in`] instead of a page.
    pub signs_in: bool,
    /// If true, the request for a page has the client's method, query and small body, and no header
    /// that the proxy has added. If false, it is a `GET` with the headers that the backend got.
    pub repeats_request: bool,
    /// Headers to set on the request for a page.
    pub headers: Vec<(HeaderName, Template)>,
    /// This backend gets the original requests, with these headers, while the rule's backend has no
    /// endpoints.
    pub fallback: Option<(Backend, Vec<(HeaderName, Template)>)>,
}

/// A rule with labels is also counted by method and status, under ingress-nginx's metric names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels {
    pub host: Name,
    pub path: Name,
    pub service: Name,
    pub port: Name,
    /// The Service port as a single label value.
    pub backend: Name,
    /// The canary's Service port in the same form, if the canary takes the request.
    pub canary: Name,
}
