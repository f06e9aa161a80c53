//! Authorization by another server, in the two protocols of Envoy's `ext_authz`.

use std::collections::BTreeMap;
use std::time::Duration;

use http::{HeaderName, HeaderValue, StatusCode};

use crate::model::{Backend, BodyFilter, Filter, Name, Origin, Pattern, Shared};

/// Unlike [`super::ExternalAuth`], only 200 admits a request, and the client gets the server's
/// denial as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExtAuthz {
    pub backend: Backend,
    pub protocol: ExtAuthzProtocol,
    /// The client's headers that the server gets. `None` means all of them.
    pub request_headers: Option<Shared<Vec<HeaderName>>>,
    /// The headers that the server may set on the request. The client's own values for them are
    /// always removed. If the list is empty, the server may set any header.
    pub trusted_headers: Shared<Vec<HeaderName>>,
    /// If this is not 0, the server gets the request's body, and a larger body is refused.
    pub max_body_size: u64,
    pub timeout: Duration,
    /// If set, all rules with this filter share one route to the server, which is this object's.
    pub owner: Option<Origin>,
    pub options: ExtAuthzOptions,
}

/// The patterns are tested against header names in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ExtAuthzOptions {
    /// The server gets these headers in addition to [`ExtAuthz::request_headers`].
    pub allowed_headers: Option<Pattern>,
    /// The server never gets these headers.
    pub disallowed_headers: Option<Pattern>,
    /// These headers are set on the call. Their values may be credentials, and are marked sensitive.
    pub added_headers: Vec<(HeaderName, HeaderValue)>,
    /// If true, the server gets the start of a body that is over [`ExtAuthz::max_body_size`].
    pub allows_partial_body: bool,
    /// A gRPC server gets these as `context_extensions`.
    pub context: BTreeMap<String, String>,
    /// If true, a gRPC server gets the client's verified certificate.
    pub sends_certificate: bool,
    /// If set, this decides which headers of an HTTP server's response are used.
    pub copied_headers: Option<CopiedHeaders>,
    /// The status for a request on which the server gave no decision.
    pub error_status: Option<StatusCode>,
    /// If true, a request is admitted when the server cannot be reached or reports an error.
    pub fails_open: bool,
    /// This request header is set to `true` on a request that is admitted in that way.
    pub failed_open_header: Option<HeaderName>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CopiedHeaders {
    pub set_on_request: Option<Pattern>,
    pub appended_to_request: Option<Pattern>,
    pub appended_to_response: Option<Pattern>,
    /// A denial keeps these headers, `WWW-Authenticate` and `Location`. `None` keeps every header.
    pub kept_in_denial: Option<Pattern>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExtAuthzProtocol {
    /// The server gets the request's method, host, path and `Authorization`.
    Http {
        path_prefix: Name,
    },
    Grpc {
        authority: HeaderValue,
    },
}

impl ExtAuthz {
    /// Whether the server gets this header of the client.
    pub fn sends_header(&self, name: &HeaderName) -> bool {
        let has = |names: &Option<Pattern>| names.iter().any(|all| all.is_match(name.as_str()));
        let is_listed = (self.request_headers.as_ref()).is_none_or(|listed| listed.contains(name));
        (is_listed || has(&self.options.allowed_headers)) && !has(&self.options.disallowed_headers)
    }

    /// The call, after the filter that reads the body for it.
    pub fn filters(call: &Shared<Self>) -> impl Iterator<Item = Filter> + use<> {
        let read = Filter::Body(match call.options.allows_partial_body {
            true => BodyFilter::ReadRequestStart(call.max_body_size),
            false => BodyFilter::ReadRequest(call.max_body_size),
        });
        let read = (call.max_body_size > 0).then_some(read);
        read.into_iter().chain([Filter::ExtAuthz(call.clone())])
    }
}
