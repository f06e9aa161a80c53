//! Fills a template's gaps.

use std::borrow::Cow;
use std::time::Duration;

use http::header::COOKIE;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::connection::Client;
use super::failure::Failure;
use super::marks::Marks;
use super::record::Record;
use super::{account, passwords, target};
use crate::model::{CertificatePart, Ending, Escape, Fact, Label, Piece, Template, plainest_path};
use crate::wire::{RequestHead, host, readings};

/// For one text, and for all that are kept of a request. Variables could otherwise double without end.
pub(super) const MAX_TEXT: usize = 128 * 1024;
pub(super) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const SEPARATORS: &AsciiSet = &CONTROLS.add(b'&').add(b'+').add(b';');
const UNFIT_FOR_URLS: &AsciiSet = &CONTROLS.add(b' ');

#[derive(Clone, Copy)]
pub(super) struct Facts<'a> {
    pub(super) client: &'a Client,
    pub(super) head: &'a RequestHead,
    pub(super) record: &'a Record,
    pub(super) reply: Option<&'a HeaderMap>,
}

impl<'a> Facts<'a> {
    pub(super) fn new(client: &'a Client, head: &'a RequestHead, record: &'a Record) -> Self {
        Self {
            client,
            head,
            record,
            reply: None,
        }
    }

    pub(super) fn bytes(self, template: &Template) -> Result<Vec<u8>, Failure> {
        self.bytes_with(template, self.marks().map_or(&[], |marks| &marks.groups))
    }

    pub(super) fn bytes_with(
        self,
        template: &Template,
        groups: &[impl AsRef<[u8]>],
    ) -> Result<Vec<u8>, Failure> {
        let mut text = Vec::new();
        for piece in template.pieces() {
            let (value, escape) = match piece {
                Piece::Text(own) => (own.as_bytes().into(), Escape::Nothing),
                Piece::Fact(Fact::Group(index), escape) => (
                    groups
                        .get(usize::from(*index))
                        .map_or(&[][..], AsRef::as_ref)
                        .into(),
                    *escape,
                ),
                Piece::Fact(fact, escape) => (self.value(fact), *escape),
            };
            match escape {
                Escape::Nothing => text.extend_from_slice(&value),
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

    /// `None` if it comes to nothing, or to what no header can hold.
    pub(super) fn header(self, template: &Template) -> Result<Option<HeaderValue>, Failure> {
        let text = self.bytes(template)?;
        Ok(HeaderValue::from_bytes(text.trim_ascii())
            .ok()
            .filter(|value| !value.is_empty()))
    }

    pub(super) fn url(self, template: &Template) -> Result<String, Failure> {
        Ok(percent_encode(&self.bytes(template)?, UNFIT_FOR_URLS).collect())
    }

    /// A path and query. The client's text must not lead it out of the template's own folders.
    pub(super) fn target(self, template: &Template) -> Result<String, Failure> {
        let url = self.url(template)?.replace('#', "%23");
        let target = if url.starts_with('/') {
            url
        } else {
            format!("/{url}")
        };
        match readings::has_parent_segment(target.split('?').next().unwrap_or_default()) {
            true => Err(Failure::AmbiguousPath),
            false => Ok(target),
        }
    }

    pub(super) fn value(self, fact: &Fact) -> Cow<'a, [u8]> {
        self.find(fact).unwrap_or_default()
    }

    fn find(self, fact: &Fact) -> Option<Cow<'a, [u8]>> {
        let (client, head, record) = (self.client, self.head, self.record);
        let query = head
            .target
            .split_once('?')
            .map(|(_, query)| query)
            .filter(|query| !query.is_empty());
        Some(match fact {
            Fact::ClientAddress if let Some(address) = record.sender.address => owned(address),
            Fact::PeerAddress | Fact::ClientAddress => client.address.as_bytes().into(),
            Fact::Scheme => borrowed(if record.sender.used_tls {
                "https"
            } else {
                "http"
            }),
            Fact::UsualPort => borrowed(target::usual_port(client.is_tls())),
            Fact::TlsMark => client.is_tls().then(|| borrowed("on"))?,
            Fact::Method => borrowed(head.method.as_str()),
            Fact::Protocol => owned(format_args!("{:?}", head.version)),
            Fact::Host => head.host.as_ref()?.as_bytes().into(),
            Fact::Target => borrowed(&head.target),
            Fact::Path => owned(plainest_path(head.path())),
            Fact::DecodedPath => {
                Vec::from_iter(percent_decode_str(&plainest_path(head.path()))).into()
            }
            Fact::Query(None) => borrowed(query?),
            Fact::Query(Some(mark)) => owned(format_args!("{mark}{}", query?)),
            Fact::QueryMark => query.map(|_| borrowed("?"))?,
            Fact::Parameter(name) => pair(query?.as_bytes(), b'&', name)?.into(),
            Fact::Cookie(name) => (head.headers.get_all(COOKIE).iter())
                .find_map(|line| pair(line.as_bytes(), b';', name))?
                .into(),
            Fact::AskedHeader(name) if account::replaces(client, name) => {
                joined(record.sender.claims.as_ref()?, name)?
            }
            Fact::Header(name) | Fact::AskedHeader(name) => joined(&head.headers, name)?,
            Fact::AskedHost => target::without_credentials(self.asked_host()?.as_bytes()).into(),
            Fact::AskedHostName => owned(
                host::name_and_port(self.asked_host()?.to_str().ok()?)?
                    .0
                    .to_ascii_lowercase(),
            ),
            Fact::AskedTarget => borrowed(self.asked_target()),
            Fact::AskedTargetWithoutFinalSlash => borrowed(
                self.asked_target()
                    .strip_suffix('/')
                    .unwrap_or(self.asked_target()),
            ),
            Fact::Group(_) => return None,
            Fact::Variable(name) => self.marks()?.variables.get(name)?.into(),
            Fact::User => match self.marks().and_then(|marks| marks.user.as_ref()) {
                Some(user) => borrowed(user),
                None => passwords::basic(head)?.0.into(),
            },
            Fact::Certificate(CertificatePart::Verdict) => {
                borrowed(self.marks()?.certificate_verdict)
            }
            Fact::Certificate(part) => owned(client.identity.as_ref()?.part(*part)?),
            Fact::AuthHeader(name) => joined(&self.marks()?.auth_reply.as_ref()?.headers, name)?,
            Fact::ReplyHeader(name) => joined(self.reply?, name)?,
            Fact::Ending(ending) => self.ending(*ending)?,
        })
    }

    fn ending(self, ending: Ending) -> Option<Cow<'a, [u8]>> {
        let (record, now) = (self.record, jiff::Timestamp::now);
        let sample = || record.sample(self.client, self.head);
        let seconds = |time: Duration| owned(format_args!("{:.3}", time.as_secs_f64()));
        Some(match ending {
            Ending::Status => owned(record.outcome.status),
            Ending::RequestSize => owned(sample().request_size),
            Ending::BodySent => owned(record.outcome.bytes_sent),
            Ending::Duration => seconds(record.outcome.duration),
            Ending::Endpoint => borrowed(&record.endpoint.as_ref()?.name),
            Ending::BackendStatus => record
                .endpoint
                .as_ref()
                .map(|_| owned(record.outcome.status))?,
            Ending::BackendConnectTime => seconds(sample().backend_connect_time?),
            Ending::BackendHeadTime => seconds(sample().backend_head_time?),
            Ending::BackendTime => seconds(sample().backend_time?),
            Ending::Namespace => borrowed(&record.route.as_ref()?.rule().origin.namespace),
            Ending::Name => borrowed(&record.route.as_ref()?.rule().origin.name),
            Ending::Label(label) => {
                let labels = record.route.as_ref()?.details()?.labels();
                borrowed(match label {
                    Label::Path => &labels.path,
                    Label::Service => &labels.service,
                    Label::Port => &labels.port,
                    Label::Backend => &labels.backend,
                    Label::Canary => &labels.canary,
                })
            }
            Ending::CommonLogTime => owned(now().strftime("%d/%b/%Y:%H:%M:%S +0000")),
            Ending::IsoTime => owned(now().strftime("%Y-%m-%dT%H:%M:%S+00:00")),
            Ending::UnixTime => seconds(now().as_duration().unsigned_abs()),
        })
    }

    fn marks(self) -> Option<&'a Marks> {
        self.record.marks.as_deref()
    }

    pub(super) fn asked_host(self) -> Option<&'a HeaderValue> {
        self.marks()
            .and_then(|marks| marks.host.as_ref())
            .or(self.head.host.as_ref())
    }

    /// Empty if it is no path, and so could hold credentials.
    pub(super) fn asked_target(self) -> &'a str {
        let target = self
            .marks()
            .and_then(|marks| marks.target.as_deref())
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

/// All of a field's lines, or a test of the first could miss what a backend reads from another.
fn joined<'h>(headers: &'h HeaderMap, name: &HeaderName) -> Option<Cow<'h, [u8]>> {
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

/// The first `name=value` of that name, in any case.
fn pair<'t>(text: &'t [u8], separator: u8, name: &str) -> Option<&'t [u8]> {
    text.split(|&byte| byte == separator).find_map(|pair| {
        let (key, rest) = pair.trim_ascii().split_at_checked(name.len())?;
        rest.strip_prefix(b"=")
            .filter(|_| key.eq_ignore_ascii_case(name.as_bytes()))
    })
}
