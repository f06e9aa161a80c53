//! What happens to a request, in a form that does not depend on how the rules were written.

use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;

use crate::model::{
    Backend, ClientPolicy, DirectResponse, Filter, ForwardOptions, Policy, Redirect, Search,
    Segment, Template,
};
use crate::table::Route;

#[derive(Default)]
pub(super) struct Outcome<'a> {
    /// One share for each way in which weighted splits can send the request.
    pub shares: Vec<Share<'a>>,
    /// The rules that matched.
    pub routes: Vec<&'a Route>,
    pub policies: Vec<&'a Policy>,
    /// Requests with equal traces have equal outcomes.
    pub trace: Vec<usize>,
}

#[derive(Clone)]
pub(super) struct Share<'a> {
    pub fraction: f64,
    /// What the handshake asks of the client.
    pub client_policy: Option<&'a Arc<ClientPolicy>>,
    pub is_stream: bool,
    pub has_tls: bool,
    /// The ending redirects plain HTTP to HTTPS on the same host, or depends on a cookie or a
    /// credential, as a redirect to a login page does.
    pub redirect_controls_access: bool,
    /// The filters that the request passed, and whose effect is not already in `ending`.
    pub filters: Vec<&'a Filter>,
    /// The regexes that have set capture groups.
    pub captures: Vec<&'a Search>,
    pub options: Option<&'a ForwardOptions>,
    /// The options of the object that the rule delegates to.
    pub default_options: Option<&'a ForwardOptions>,
    pub ending: Ending<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending<'a> {
    Forward(&'a Backend),
    /// A redirect to the same URL over HTTPS.
    ToHttps(StatusCode),
    Redirect(&'a Redirect),
    Direct(&'a DirectResponse),
    Fixed(StatusCode, &'a Bytes),
    /// The request is matched again, with a path that is not known here.
    MatchAgain,
    /// Without a status, the connection is closed.
    Denied(Option<StatusCode>),
    NotFound,
    /// The rule cannot be served as written.
    Refused(StatusCode),
    NoConnection,
}

impl Ending<'_> {
    pub(super) fn is_served(self) -> bool {
        self.is_redirect() || self.gives_content()
    }

    pub(super) fn is_redirect(self) -> bool {
        self.status().is_some_and(|status| status.is_redirection())
    }

    pub(super) fn gives_content(self) -> bool {
        matches!(self, Self::Forward(_) | Self::MatchAgain)
            || self.status().is_some_and(|status| status.is_success())
    }

    pub(super) fn status(self) -> Option<StatusCode> {
        match self {
            Self::ToHttps(status) | Self::Fixed(status, _) | Self::Refused(status) => Some(status),
            Self::Redirect(redirect) => Some(redirect.status),
            Self::Direct(response) => Some(response.status),
            Self::Denied(status) => status,
            Self::NotFound => Some(StatusCode::NOT_FOUND),
            Self::Forward(_) | Self::MatchAgain | Self::NoConnection => None,
        }
    }

    pub(super) fn leads_to_https(self, host: &str) -> bool {
        match self {
            Self::ToHttps(_) => true,
            Self::Redirect(redirect) => {
                redirect.uses_tls == Some(true) && redirect.host.iter().all(|own| **own == *host)
            }
            Self::Direct(response) => match response.location.as_ref().map(Template::segments) {
                Some([Segment::Text(start), Segment::Variable(..), ..])
                    if **start == *"https://" =>
                {
                    true
                }
                Some([Segment::Text(start), ..]) => (start.strip_prefix("https://"))
                    .is_some_and(|rest| rest.split(['/', ':']).next() == Some(host)),
                _ => false,
            },
            _ => false,
        }
    }

    /// A response of the proxy's own, by what its status means to a client.
    pub(super) fn by_status(self) -> Self {
        match self.status().map(|status| status.as_u16()) {
            Some(401 | 403 | 405 | 451) => Self::Denied(self.status()),
            // A host's own 404 for its other paths is an action, and no filter.
            Some(400..500) if matches!(self, Self::Direct(_)) => Self::Denied(self.status()),
            Some(404) => Self::NotFound,
            _ => self,
        }
    }
}
