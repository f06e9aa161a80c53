//! Serialises headers. Framing fields are derived from the body, and are never copied.

use http::header::{COOKIE, TRAILER};
use http::{HeaderMap, Method, Version};

use super::{Framing, NameCase};
use crate::wire::{RequestHead, ResponseHead};

/// The choices that the sender of a request has about its hop.
pub struct RequestStyle {
    /// HTTP/1.0 cannot frame a body of unknown length, so such a request is still HTTP/1.1.
    pub prefers_http10: bool,
    /// The `Connection` option of a request that asks for no upgrade.
    pub connection: Option<&'static str>,
    /// `connection` also replaces the option `upgrade`.
    pub overrides_upgrade: bool,
    /// Adds no `TE` or `Content-Length: 0`, and joins `Cookie` lines only if HTTP/2 has split them.
    pub is_minimal: bool,
}

impl RequestStyle {
    pub const PLAIN: Self = Self {
        prefers_http10: false,
        connection: None,
        overrides_upgrade: false,
        is_minimal: false,
    };
}

pub(super) fn request(out: &mut Vec<u8>, head: &RequestHead, style: &RequestStyle) -> Framing {
    let is_http10 = style.prefers_http10 && (!head.has_body || head.content_length.is_some());
    out.extend_from_slice(head.method.as_str().as_bytes());
    out.push(b' ');
    out.extend_from_slice(head.target_to_send());
    out.extend_from_slice(match is_http10 {
        true => b" HTTP/1.0\r\n",
        false => b" HTTP/1.1\r\n",
    });
    let case = &head.name_case;
    let host = head.host.as_ref().map_or(&[][..], |host| host.as_bytes());
    field(out, case.of_field("host", host), host);
    let joins_cookies = !style.is_minimal || head.version == Version::HTTP_2;
    let announces_trailers = fields(out, &head.headers, case, joins_cookies);
    let sends_te = head.accepts_trailers && !style.is_minimal;
    if sends_te {
        field(out, case.search("te"), b"trailers");
    }
    if let Some(protocols) = &head.upgrade {
        field(out, case.search("upgrade"), protocols.as_bytes());
    }
    let lists_upgrade = head.upgrade.is_some() && !style.overrides_upgrade;
    if let Some(option) = style.connection.filter(|_| !lists_upgrade) {
        field(out, case.search("connection"), option.as_bytes());
    }
    match (lists_upgrade, sends_te) {
        // A backend that declines the upgrade may skip the body, and must not read it as a request.
        (true, _) if head.has_body => field(out, case.search("connection"), b"upgrade, close"),
        (true, true) => field(out, case.search("connection"), b"upgrade, te"),
        (true, false) => field(out, case.search("connection"), b"upgrade"),
        (false, true) => field(out, case.search("connection"), b"te"),
        (false, false) => {}
    }

    let framing = match head.content_length {
        _ if !head.has_body => Framing::Length(0),
        Some(length) if !announces_trailers || is_http10 => Framing::Length(length),
        _ => Framing::Chunked,
    };
    // RFC 9110 §8.6: some servers return 411 for these methods if there is no length.
    let expects_body = matches!(head.method, Method::POST | Method::PUT | Method::PATCH);
    if head.has_body || (expects_body && !style.is_minimal) || head.content_length.is_some() {
        framing_field(out, framing, case);
    }
    out.extend_from_slice(b"\r\n");
    framing
}

/// Writes everything except `Connection` and the final empty line, which depend on the framing.
pub(super) fn response(out: &mut Vec<u8>, head: &ResponseHead, may_chunk: bool) -> Framing {
    out.extend_from_slice(b"HTTP/1.1 ");
    out.extend_from_slice(head.status.as_str().as_bytes());
    out.push(b' ');
    let usual_reason = || {
        head.status
            .canonical_reason()
            .unwrap_or_default()
            .as_bytes()
    };
    out.extend_from_slice(head.reason.as_deref().unwrap_or_else(usual_reason));
    out.extend_from_slice(b"\r\n");
    let case = &head.name_case;
    let announces_trailers = fields(out, &head.headers, case, true);
    if let Some(protocol) = &head.upgrade {
        field(out, case.search("upgrade"), protocol.as_bytes());
    }

    let framing = match head.content_length {
        Some(length) if !(head.has_body && announces_trailers && may_chunk) => {
            Framing::Length(length)
        }
        None if !head.has_body => return Framing::Length(0),
        _ if may_chunk => Framing::Chunked,
        _ => Framing::UntilClose,
    };
    framing_field(out, framing, case);
    if head.has_body {
        framing
    } else {
        Framing::Length(0)
    }
}

/// Returns whether the headers include `Trailer`.
pub(super) fn fields(
    out: &mut Vec<u8>,
    headers: &HeaderMap,
    case: &NameCase,
    joins_cookies: bool,
) -> bool {
    let mut announces_trailers = false;
    let mut follows_cookie = false;
    for (name, value) in headers {
        let is_cookie = name == COOKIE;
        if is_cookie && follows_cookie {
            // RFC 9113 §8.2.3: HTTP/2 splits this field, and HTTP/1.1 needs it whole.
            out.truncate(out.len() - 2);
            out.extend_from_slice(b"; ");
            out.extend_from_slice(value.as_bytes());
            out.extend_from_slice(b"\r\n");
        } else {
            let value = value.as_bytes();
            field(out, case.of_field(name.as_str(), value), value);
        }
        follows_cookie = is_cookie && joins_cookies;
        announces_trailers |= name == TRAILER;
    }
    announces_trailers
}

#[inline]
pub(super) fn field(out: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    out.extend_from_slice(name);
    out.extend_from_slice(b": ");
    out.extend_from_slice(value);
    out.extend_from_slice(b"\r\n");
}

fn framing_field(out: &mut Vec<u8>, framing: Framing, case: &NameCase) {
    match framing {
        Framing::Length(length) => field(
            out,
            case.of_framing_field("content-length"),
            itoa::Buffer::new().format(length).as_bytes(),
        ),
        Framing::Chunked => field(out, case.of_framing_field("transfer-encoding"), b"chunked"),
        Framing::UntilClose => {}
    }
}
