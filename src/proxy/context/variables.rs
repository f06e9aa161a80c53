//! Expands the variables in a template.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use http::header::COOKIE;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::connection::ConnectionInfo;
use super::filter_state::FilterState;
use super::forwarded::{X_FORWARDED_HOST, client_before_trusted_hops};
use super::{RequestContext, credentials, real_ip, target};
use crate::model::{
    CertificatePart, Escape, Label, OutcomeField, Segment, Template, Transform, Value, Variable,
    decoded_merged_path,
};
use crate::proxy::error::failure::Failure;
use crate::proxy::worker::generated_headers::X_REQUEST_ID;
use crate::wire::forwarded_for::X_FORWARDED_FOR;
use crate::wire::{RequestHead, cookies, host, path_ambiguity};

/// The size limit for one expansion, and for all expansions that a request keeps. Without a limit,
/// variables could double in size again and again.
pub(crate) const MAX_TEXT: usize = 128 * 1024;
pub(crate) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const SEPARATORS: &AsciiSet = &CONTROLS.add(b'&').add(b'+').add(b';');
const URL_ESCAPES: &AsciiSet = &CONTROLS.add(b' ');

static MACHINE_NAME: LazyLock<String> =
    LazyLock::new(|| std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default());

#[derive(Clone, Copy)]
pub(crate) struct Variables<'a> {
    pub(crate) client: &'a ConnectionInfo,
    pub(crate) head: &'a RequestHead,
    pub(crate) context: &'a RequestContext,
    pub(crate) response: Option<&'a HeaderMap>,
}

impl<'a> Variables<'a> {
    pub(crate) fn new(
        client: &'a ConnectionInfo,
        head: &'a RequestHead,
        context: &'a RequestContext,
    ) -> Self {
        Self {
            client,
            head,
            context,
            response: None,
        }
    }

    pub(crate) fn bytes(self, template: &Template) -> Result<Vec<u8>, Failure> {
        self.bytes_with(
            template,
            self.filter_state()
                .map_or(&[], |filter_state| &filter_state.groups),
        )
    }

    pub(crate) fn bytes_with(
        self,
        template: &Template,
        groups: &[impl AsRef<[u8]>],
    ) -> Result<Vec<u8>, Failure> {
        let mut text = Vec::new();
        for segment in template.segments() {
            let (value, escape) = match segment {
                Segment::Text(own) => (own.as_bytes().into(), Escape::Nothing),
                Segment::Variable(Variable::Group(index), escape) => (
                    groups
                        .get(usize::from(*index))
                        .map_or(&[][..], AsRef::as_ref)
                        .into(),
                    *escape,
                ),
                Segment::Variable(variable, escape) => (self.value(variable), *escape),
            };
            match escape {
                Escape::Nothing | Escape::JsonString => text.extend_from_slice(&value),
                Escape::Separators => {
                    text.extend(percent_encode(&value, SEPARATORS).flat_map(str::bytes))
                }
                Escape::AllButUnreserved => {
                    text.extend(percent_encode(&value, RESERVED).flat_map(str::bytes))
                }
            }
            if text.len() > MAX_TEXT {
                return Err(Failure::HeadTooLarge);
            }
        }
        Ok(text)
    }

    /// Returns `None` if the result is empty or is not a valid header value.
    pub(crate) fn header(self, template: &Template) -> Result<Option<HeaderValue>, Failure> {
        let text = self.bytes(template)?;
        Ok(HeaderValue::from_bytes(text.trim_ascii())
            .ok()
            .filter(|value| !value.is_empty()))
    }

    pub(crate) fn header_value(self, value: &Value) -> Result<Option<HeaderValue>, Failure> {
        Ok(match value {
            Value::Literal(value) => Some(value.clone()),
            Value::Template(template) => self.header(template)?,
            Value::ClientIdentity => {
                (self.client.identity.as_ref()).and_then(|one| one.description().cloned())
            }
        })
    }

    pub(crate) fn url(self, template: &Template) -> Result<String, Failure> {
        Ok(percent_encode(&self.bytes(template)?, URL_ESCAPES).collect())
    }

    /// Expands the URL of a redirect. The original target is spelled as a backend would get it.
    pub(crate) fn location(self, template: &Template) -> Result<String, Failure> {
        let sent = match self.filter_state().filter(|state| state.target.is_some()) {
            Some(state) => &state.raw_target,
            None => &self.head.raw_target,
        };
        let Some(sent) = sent.as_deref().and_then(|sent| str::from_utf8(sent).ok()) else {
            return self.url(template);
        };
        self.url(&template.with_values(|variable| match variable {
            Variable::OriginalTarget => Some(sent),
            Variable::OriginalTargetWithoutFinalSlash => {
                Some(sent.strip_suffix('/').unwrap_or(sent))
            }
            _ => None,
        }))
    }

    /// Expands a path and query. The client's text must not escape the template's directory with
    /// `..`.
    pub(crate) fn target(self, template: &Template) -> Result<String, Failure> {
        let mut url = self.url(template)?.replace('#', "%23");
        if matches!(url.split_once('?'), Some((_, ""))) {
            url.pop();
        }
        let target = if url.starts_with('/') {
            url
        } else {
            format!("/{url}")
        };
        match path_ambiguity::has_parent_segment(target.split('?').next().unwrap_or_default()) {
            true => Err(Failure::AmbiguousPath),
            false => Ok(target),
        }
    }

    pub(crate) fn value(self, variable: &Variable) -> Cow<'a, [u8]> {
        self.find(variable).unwrap_or_default()
    }

    fn find(self, variable: &Variable) -> Option<Cow<'a, [u8]>> {
        let (client, head, context) = (self.client, self.head, self.context);
        let query = head
            .target
            .split_once('?')
            .map(|(_, query)| query)
            .filter(|query| !query.is_empty());
        Some(match variable {
            Variable::ClientAddress if let Some(address) = context.client_info.address => {
                owned(address)
            }
            Variable::PeerAddress | Variable::ClientAddress => client.address.as_bytes().into(),
            Variable::Scheme => borrowed(if context.client_info.used_tls {
                "https"
            } else {
                "http"
            }),
            Variable::ConnectionScheme => borrowed(if client.is_tls() { "https" } else { "http" }),
            Variable::SocketAddress => {
                let peer = client.proxied.as_ref().map(|proxied| &proxied.peer);
                peer.unwrap_or(&client.address).as_bytes().into()
            }
            Variable::ProxySource => client.proxied.as_ref()?.source.as_bytes().into(),
            Variable::ProxyPort => client.proxied.as_ref()?.port.as_bytes().into(),
            Variable::ForwardedChain => self.forwarded_chain(),
            Variable::ForwardedHostName => {
                let forwarded = head.headers.get(&X_FORWARDED_HOST);
                let name = forwarded.and_then(|value| host::name_and_port(value.to_str().ok()?));
                name.map(|(name, _)| borrowed(name))
                    .or_else(|| self.find(&Variable::OriginalHostName))?
            }
            Variable::GeneratedId => self.generated_id()?,
            Variable::DefaultPort => borrowed(target::default_port(client.is_tls())),
            Variable::HttpsFlag => client.is_tls().then(|| borrowed("on"))?,
            Variable::Method => borrowed(head.method.as_str()),
            Variable::Protocol => owned(format_args!("{:?}", head.version)),
            Variable::Host => head.host.as_ref()?.as_bytes().into(),
            Variable::Target => borrowed(&head.target),
            Variable::Path => owned(decoded_merged_path(head.path())),
            Variable::DecodedPath => {
                Vec::from_iter(percent_decode_str(&decoded_merged_path(head.path()))).into()
            }
            Variable::Query(None) => borrowed(query?),
            Variable::Query(Some(mark)) => owned(format_args!("{mark}{}", query?)),
            Variable::QueryMark => query.map(|_| borrowed("?"))?,
            Variable::Parameter(name) => borrowed(parameter(query?, name)?),
            Variable::Cookie(name) => cookies(&head.headers)
                .find(|(key, _)| key.eq_ignore_ascii_case(name.as_bytes()))?
                .1
                .into(),
            Variable::OriginalHeader(name) if real_ip::replaces(client, name) => {
                joined(context.client_info.original_headers.as_ref()?, name)?
            }
            Variable::OriginalHeader(name)
                if name == X_REQUEST_ID
                    && context.client_info.has_generated_id
                    && real_ip::replaces(client, &X_FORWARDED_FOR) =>
            {
                return None;
            }
            Variable::Header(name) | Variable::OriginalHeader(name) => joined(&head.headers, name)?,
            Variable::OriginalHost => {
                target::without_credentials(self.original_host()?.as_bytes()).into()
            }
            Variable::OriginalHostName => owned(
                host::name_and_port(self.original_host()?.to_str().ok()?)?
                    .0
                    .to_ascii_lowercase(),
            ),
            Variable::FirstHostLabel => {
                let name = self.find(&Variable::OriginalHostName)?;
                name.split(|&byte| byte == b'.').next()?.to_vec().into()
            }
            Variable::IsMatchedAgain => self
                .filter_state()?
                .is_matched_again()
                .then(|| borrowed("1"))?,
            Variable::MediaType => borrowed(media_type(head.path())?),
            Variable::DateAfter(seconds) => {
                let offset = jiff::SignedDuration::from_secs((*seconds).into());
                let time = jiff::Timestamp::now().checked_add(offset).ok()?;
                owned(time.strftime("%a, %d %b %Y %H:%M:%S GMT"))
            }
            Variable::OriginalTarget => borrowed(self.original_target()),
            Variable::OriginalTargetWithoutFinalSlash => borrowed(
                self.original_target()
                    .strip_suffix('/')
                    .unwrap_or(self.original_target()),
            ),
            Variable::Group(_) => return None,
            Variable::Custom(name) => self.filter_state()?.variables.get(name)?.into(),
            Variable::User => match self
                .filter_state()
                .and_then(|filter_state| filter_state.user.as_ref())
            {
                Some(user) => borrowed(user),
                None => credentials::basic(head)?.0.into(),
            },
            Variable::Certificate(CertificatePart::VerifyResult) => {
                borrowed(self.filter_state()?.certificate_status)
            }
            Variable::Certificate(part) => owned(client.identity.as_ref()?.part(*part)?),
            Variable::AuthHeader(name) => {
                joined(&self.filter_state()?.auth_response.as_ref()?.headers, name)?
            }
            Variable::ResponseHeader(name) => joined(self.response?, name)?,
            Variable::Outcome(outcome_field) => self.outcome_field(*outcome_field)?,
            Variable::PeerSocket => owned(SocketAddr::new(client.ip, client.port)),
            Variable::ForwardedAddress { has_port } => {
                let options = &client.listener().http_options;
                match (
                    client_before_trusted_hops(&head.headers, options)?,
                    has_port,
                ) {
                    (address, true) => owned(SocketAddr::new(address, 0)),
                    (address, false) => owned(address),
                }
            }
            Variable::ServerName => borrowed(client.server_name.as_deref()?),
            Variable::MachineName => borrowed(MACHINE_NAME.trim()),
            Variable::StartTime(format) => {
                let time = jiff::Timestamp::now().checked_sub(context.started.elapsed());
                owned(jiff::fmt::strtime::format(&**format, time.ok()?).ok()?)
            }
            Variable::Derived(derived) => self.derive(self.value(&derived.0), &derived.1)?,
        })
    }

    fn derive(self, value: Cow<'a, [u8]>, how: &Transform) -> Option<Cow<'a, [u8]>> {
        Some(match how {
            Transform::Or(other) if value.is_empty() => self.value(other),
            Transform::OrText(text) if value.is_empty() => borrowed(text),
            Transform::Truncated(most) if value.len() > *most => value[..*most].to_vec().into(),
            Transform::Mapped(pairs) => {
                borrowed(pairs.iter().find(|(key, _)| key.as_bytes() == &*value)?.1)
            }
            _ => value,
        })
    }

    fn forwarded_chain(self) -> Cow<'a, [u8]> {
        let address = self.value(&Variable::ClientAddress);
        match &*self.value(&Variable::OriginalHeader(X_FORWARDED_FOR.clone())) {
            [] => address,
            earlier => [earlier, &address].join(&b", "[..]).into(),
        }
    }

    /// A second id is derived from the request, so that it needs no storage and does not change.
    fn generated_id(self) -> Option<Cow<'a, [u8]>> {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        if self.context.client_info.has_generated_id {
            return joined(&self.head.headers, &X_REQUEST_ID);
        }
        let request = (self.context.started, std::ptr::from_ref(self.client));
        let [high, low] = [0, 1].map(|half| KEY.hash_one((half, request)));
        Some(owned(format_args!("{high:016x}{low:016x}")))
    }

    fn outcome_field(self, outcome_field: OutcomeField) -> Option<Cow<'a, [u8]>> {
        let (context, now) = (self.context, jiff::Timestamp::now);
        let sample = || context.sample(self.client, self.head);
        let seconds = |time: Duration| owned(format_args!("{:.3}", time.as_secs_f64()));
        Some(match outcome_field {
            OutcomeField::Status => owned(context.outcome.status),
            OutcomeField::RequestSize => owned(sample().request_size),
            OutcomeField::BodySent => owned(context.outcome.bytes_sent),
            // The request has not ended while its response headers are made.
            OutcomeField::Duration if context.outcome.duration.is_zero() => {
                seconds(context.started.elapsed())
            }
            OutcomeField::Duration => seconds(context.outcome.duration),
            OutcomeField::Endpoint => borrowed(&context.endpoint.as_ref()?.name),
            OutcomeField::BackendStatus => context
                .endpoint
                .as_ref()
                .map(|_| owned(context.outcome.status))?,
            OutcomeField::BackendConnectTime => seconds(sample().backend_connect_time?),
            OutcomeField::BackendHeadTime => seconds(sample().backend_head_time?),
            OutcomeField::BackendTime => seconds(sample().backend_time?),
            OutcomeField::Namespace => borrowed(&context.route.as_ref()?.rule().origin.namespace),
            OutcomeField::Name => borrowed(&context.route.as_ref()?.rule().origin.name),
            OutcomeField::Label(label) => {
                let labels = context.route.as_ref()?.details()?.labels();
                borrowed(match label {
                    Label::Path => &labels.path,
                    Label::Service => &labels.service,
                    Label::Port => &labels.port,
                    Label::Backend => &labels.backend,
                    Label::Canary => &labels.canary,
                })
            }
            OutcomeField::CommonLogTime => owned(now().strftime("%d/%b/%Y:%H:%M:%S +0000")),
            OutcomeField::IsoTime => owned(now().strftime("%Y-%m-%dT%H:%M:%S+00:00")),
            OutcomeField::UnixTime => seconds(now().as_duration().unsigned_abs()),
            OutcomeField::BodyReceived => owned(context.outcome.bytes_received),
            OutcomeField::DurationMillis => owned(context.started.elapsed().as_millis()),
            OutcomeField::ResponseDelayMillis => owned(context.response_delay?.as_millis()),
            OutcomeField::Attempts => owned(context.outcome.attempts),
            OutcomeField::BackendName => {
                borrowed(&context.route.as_ref()?.pool.as_ref()?.port().name)
            }
            OutcomeField::GrpcStatus => owned(context.outcome.grpc_status?),
            OutcomeField::Failure => borrowed(context.outcome.failure?),
        })
    }

    pub(crate) fn filter_state(self) -> Option<&'a FilterState> {
        self.context.filter_state.as_deref()
    }

    pub(crate) fn original_host(self) -> Option<&'a HeaderValue> {
        self.filter_state()
            .and_then(|filter_state| filter_state.host.as_ref())
            .or(self.head.host.as_ref())
    }

    /// Returns an empty string if the target is not a path, because it could then contain
    /// credentials.
    pub(crate) fn original_target(self) -> &'a str {
        let target = self
            .filter_state()
            .and_then(|filter_state| filter_state.target.as_deref())
            .unwrap_or(&self.head.target);
        if target.starts_with('/') { target } else { "" }
    }
}

fn borrowed(text: &str) -> Cow<'_, [u8]> {
    text.as_bytes().into()
}

fn owned(value: impl ToString) -> Cow<'static, [u8]> {
    value.to_string().into_bytes().into()
}

/// Joins all lines of a header. A test of the first line alone could miss a value that the backend
/// reads from another line.
pub(crate) fn joined<'h>(headers: &'h HeaderMap, name: &HeaderName) -> Option<Cow<'h, [u8]>> {
    let separator = if name == COOKIE { b"; " } else { b", " };
    let lines = headers
        .get_all(name)
        .iter()
        .map(|line| Cow::from(line.as_bytes()));
    lines.reduce(|mut all, line| {
        all.to_mut().extend(separator.iter().chain(&*line));
        all
    })
}

fn media_type(path: &str) -> Option<&'static str> {
    Some(match &*path.rsplit_once('.')?.1.to_ascii_lowercase() {
        "css" => "text/css",
        "htm" | "html" => "text/html",
        "js" => "application/javascript",
        "json" => "application/json",
        "svg" => "image/svg+xml",
        "txt" => "text/plain",
        "xml" => "text/xml",
        _ => return None,
    })
}

/// The first value of a query parameter. The name is case-insensitive.
fn parameter<'q>(query: &'q str, name: &str) -> Option<&'q str> {
    let mut pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    pairs.find_map(|(key, value)| key.eq_ignore_ascii_case(name).then_some(value))
}
