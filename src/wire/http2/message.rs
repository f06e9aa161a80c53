//! Turns a header block into a request, a response or trailers (RFC 9113 §8).

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, HOST, TE, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Version};

use super::Reason;
use super::hpack::{Decoder, Field};
use crate::wire::fields::{merge_content_length, remove_forbidden_trailers};
use crate::wire::message::response_may_have_body;
use crate::wire::{Error, RequestHead, ResponseHead};

/// The room for a message's headers and those that the proxy adds. Most messages need no more.
const USUAL_FIELDS: usize = 12;

#[derive(Clone, Copy)]
pub(super) enum Invalid {
    /// The protocol requires a reset.
    Malformed(&'static str),
    /// A request can get an error response.
    Rejected(Error),
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        match invalid {
            Invalid::Malformed(fault) => Self::Malformed(fault),
            Invalid::Rejected(error) => error,
        }
    }
}

#[derive(Default)]
pub(super) struct Fields {
    /// The pseudo-headers, indexed by [`super::hpack::Pseudo`].
    pseudo: [Option<Bytes>; 5],
    headers: HeaderMap,
    has_regular_field: bool,
    host: Option<HeaderValue>,
    content_length: Option<u64>,
    /// Whether the value of `TE` is `trailers`, if there is a `TE`.
    accepts_trailers: Option<bool>,
    expects_continue: bool,
    has_connection_header: bool,
    invalid: Option<Invalid>,
}

impl Fields {
    pub(super) fn decode(
        decoder: &mut Decoder,
        block: &[u8],
        limit: usize,
    ) -> Result<Self, Reason> {
        let mut fields = Self::default();
        let is_within_limit = decoder.decode(block, limit, |field| {
            if let Err(invalid) = fields.add(field) {
                fields.invalid.get_or_insert(invalid);
            }
        });
        if !is_within_limit.ok_or(Reason::COMPRESSION_ERROR)? {
            fields.invalid = Some(Invalid::Rejected(Error::HeadTooLarge));
        }
        Ok(fields)
    }

    #[inline]
    fn add(&mut self, field: Field) -> Result<(), Invalid> {
        let fault = match field {
            Field::Header(name, value) | Field::Repaired(name, value) => {
                return self.add_header(name, value);
            }
            Field::Pseudo(..) if self.has_regular_field => "a pseudo-header follows a header",
            Field::Pseudo(pseudo, value) => match self.pseudo[pseudo as usize].replace(value) {
                None => return Ok(()),
                Some(_) => "a pseudo-header is repeated",
            },
            Field::Malformed(_) => "invalid field",
            // One odd header does not fail its message. Neither the rules nor the backend see it.
            Field::Unusable => {
                self.has_regular_field = true;
                return Ok(());
            }
        };
        Err(Invalid::Malformed(fault))
    }

    #[inline]
    fn add_header(&mut self, name: HeaderName, value: HeaderValue) -> Result<(), Invalid> {
        if !std::mem::replace(&mut self.has_regular_field, true) {
            self.headers.reserve(USUAL_FIELDS);
        }
        match name {
            CONTENT_LENGTH => merge_content_length(&mut self.content_length, value.as_bytes())
                .map_err(|_| Invalid::Malformed("invalid Content-Length"))?,
            HOST if self.host.is_some() => {
                return Err(Invalid::Rejected(Error::Malformed("more than one Host")));
            }
            HOST => self.host = Some(value),
            TE => {
                self.accepts_trailers =
                    Some(self.accepts_trailers != Some(false) && value == "trailers")
            }
            EXPECT if value.as_bytes().eq_ignore_ascii_case(b"100-continue") => {
                self.expects_continue = true
            }
            TRANSFER_ENCODING => return Err(Invalid::Malformed("Transfer-Encoding in HTTP/2")),
            CONNECTION | UPGRADE => self.has_connection_header = true,
            _ if matches!(name.as_str(), "keep-alive" | "proxy-connection") => {
                self.has_connection_header = true
            }
            _ => drop(
                (self.headers.try_append(name, value))
                    .map_err(|_| Invalid::Rejected(Error::HeadTooLarge))?,
            ),
        }
        Ok(())
    }

    pub(super) fn into_request(self, ends_stream: bool) -> Result<RequestHead, (Method, Invalid)> {
        let [authority, method, path, scheme, status] = self.pseudo;
        let method = method.and_then(|method| Method::from_bytes(&method).ok());
        let fail = |invalid| Err((method.clone().unwrap_or_default(), invalid));
        let reject = |fault| fail(Invalid::Rejected(Error::Malformed(fault)));
        if let Some(invalid) = self.invalid {
            return fail(invalid);
        }
        let has_right_fields = match method {
            Some(Method::CONNECT) => authority.is_some() && path.is_none() && scheme.is_none(),
            Some(_) => path.as_ref().is_some_and(|path| !path.is_empty()) && scheme.is_some(),
            None => false,
        };
        if !has_right_fields || status.is_some() {
            return fail(Invalid::Malformed("a pseudo-header is missing or invalid"));
        }
        if self.has_connection_header || self.accepts_trailers == Some(false) {
            return fail(Invalid::Malformed("a hop-by-hop header in HTTP/2"));
        }
        if ends_stream && self.content_length > Some(0) {
            return fail(Invalid::Malformed(
                "the body differs from its Content-Length",
            ));
        }
        let host = match (authority.map(HeaderValue::from_maybe_shared), self.host) {
            (Some(Ok(own)), Some(host))
                if !own.as_bytes().eq_ignore_ascii_case(host.as_bytes()) =>
            {
                return reject("Host differs from :authority");
            }
            (Some(Ok(host)), _) | (None, Some(host)) => host,
            (Some(Err(_)), _) => return reject("invalid :authority"),
            (None, None) => return reject("no :authority or Host"),
        };
        let target = path.unwrap_or_default();
        // These bytes would end the target in an HTTP/1 request line.
        if target
            .iter()
            .fold(false, |found, byte| found | matches!(byte, 0..=b' ' | 0x7f))
        {
            return reject("the target has a space or a control character");
        }
        let mut head = RequestHead {
            method: method.unwrap_or_default(),
            host: Some(host),
            has_https_scheme: scheme.is_some_and(|scheme| scheme.eq_ignore_ascii_case(b"https")),
            version: Version::HTTP_2,
            headers: self.headers,
            content_length: self.content_length,
            has_body: !ends_stream,
            accepts_trailers: self.accepts_trailers.is_some(),
            expects_continue: self.expects_continue && !ends_stream,
            ..RequestHead::default()
        };
        head.set_received_target(&target);
        Ok(head)
    }

    /// Also returns the length that the body must have. Hop-by-hop headers are dropped.
    pub(super) fn into_response(
        self,
        to_head_request: bool,
        ends_stream: bool,
    ) -> Result<(ResponseHead, Option<u64>), Invalid> {
        self.invalid.map_or(Ok(()), Err)?;
        let [None, None, None, None, Some(status)] = self.pseudo else {
            return Err(Invalid::Malformed("a pseudo-header is missing or invalid"));
        };
        let status =
            StatusCode::from_bytes(&status).map_err(|_| Invalid::Malformed("invalid status"))?;
        if status == StatusCode::SWITCHING_PROTOCOLS {
            return Err(Invalid::Malformed("101 in HTTP/2"));
        }
        if status.is_informational() && ends_stream {
            return Err(Invalid::Malformed("an interim response ends its stream"));
        }
        let may_have_body = response_may_have_body(status, to_head_request);
        let body_length = self.content_length.filter(|_| may_have_body);
        if ends_stream && body_length > Some(0) {
            return Err(Invalid::Malformed(
                "the body differs from its Content-Length",
            ));
        }
        let content_length = match self.content_length {
            _ if may_have_body && ends_stream => Some(0),
            _ if status.is_informational() || status == StatusCode::NO_CONTENT => None,
            length => length,
        };
        let head = ResponseHead {
            status,
            headers: self.headers,
            content_length,
            has_body: may_have_body && !ends_stream,
            ..ResponseHead::default()
        };
        Ok((head, body_length))
    }

    pub(super) fn into_trailers(mut self) -> Result<HeaderMap, Invalid> {
        self.invalid.map_or(Ok(()), Err)?;
        if self.pseudo.iter().any(Option::is_some) {
            return Err(Invalid::Malformed("a pseudo-header in trailers"));
        }
        remove_forbidden_trailers(&mut self.headers);
        Ok(self.headers)
    }
}
