use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Version};
use percent_encoding::{AsciiSet, percent_encode};

use super::http1::NameCase;

#[derive(Clone, Debug, Default)]
pub struct RequestHead {
    pub method: Method,
    /// The host from `:authority`, an absolute target or `Host`.
    pub host: Option<HeaderValue>,
    /// The path and query, as rules and logs see them.
    pub target: String,
    /// The target as the client sent it, if that differs and the backend is to get it unchanged.
    pub raw_target: Option<Box<[u8]>>,
    /// The target or `:scheme` says `https`.
    pub has_https_scheme: bool,
    pub version: Version,
    /// End-to-end headers only, except the headers that have their own field in this struct.
    pub headers: HeaderMap,
    pub name_case: NameCase,
    pub content_length: Option<u64>,
    pub has_body: bool,
    pub accepts_trailers: bool,
    pub expects_continue: bool,
    /// The protocols that an HTTP/1.1 client asks to switch to.
    pub upgrade: Option<HeaderValue>,
}

impl RequestHead {
    /// Bytes that are not UTF-8 are escaped in `target`, and are forwarded as they came.
    pub(super) fn set_received_target(&mut self, bytes: &[u8]) {
        self.target = match str::from_utf8(bytes) {
            Ok(text) => text.to_owned(),
            Err(_) => {
                self.raw_target = Some(bytes.into());
                percent_encode(bytes, &AsciiSet::EMPTY).collect()
            }
        };
    }

    /// Sets the path that rules see. The backend still gets the target as it was sent.
    pub fn set_normal_path(&mut self, path: String) {
        let normal = path + &self.target[self.path().len()..];
        let sent = std::mem::replace(&mut self.target, normal);
        (self.raw_target).get_or_insert_with(|| sent.into_bytes().into());
    }

    /// Sets the target that rules see and that the backend gets. Returns the old target. If the new
    /// target still ends in the old query, the backend gets the bytes of that query as they came.
    pub fn replace_target(&mut self, target: String) -> String {
        let query = split_query(self.target_to_send()).1.get(1..);
        self.raw_target = query.filter(|query| !query.is_ascii()).and_then(|query| {
            let escaped = percent_encode(query, &AsciiSet::EMPTY).to_string();
            let start = target.strip_suffix(&escaped)?;
            (start.contains('?')).then(|| [start.as_bytes(), query].concat().into())
        });
        std::mem::replace(&mut self.target, target)
    }

    /// Makes the backend get the path that rules see. The query stays as it was sent.
    pub fn discard_raw_path(&mut self) {
        self.raw_target = self.raw_target.take().and_then(|raw| {
            let target = [self.path().as_bytes(), split_query(&raw).1].concat();
            (target != self.target.as_bytes()).then(|| target.into())
        });
    }

    pub fn path_to_send(&self) -> &[u8] {
        split_query(self.target_to_send()).0
    }

    pub fn target_to_send(&self) -> &[u8] {
        self.raw_target.as_deref().unwrap_or(self.target.as_bytes())
    }

    pub fn path(&self) -> &str {
        let end = memchr::memchr(b'?', self.target.as_bytes());
        &self.target[..end.unwrap_or(self.target.len())]
    }

    pub fn is_grpc(&self) -> bool {
        self.version == Version::HTTP_2
            && self.has_body
            && (self.headers.get(CONTENT_TYPE))
                .is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
    }
}

/// The query includes its `?`.
fn split_query(target: &[u8]) -> (&[u8], &[u8]) {
    target.split_at(memchr::memchr(b'?', target).unwrap_or(target.len()))
}

#[derive(Debug, Default)]
pub struct ResponseHead {
    pub status: StatusCode,
    /// The HTTP/1 reason phrase, if it is not the standard phrase.
    pub reason: Option<Bytes>,
    /// End-to-end headers only, except the headers that have their own field in this struct.
    pub headers: HeaderMap,
    pub name_case: NameCase,
    /// A 304 or a response to HEAD may have a length without a body.
    pub content_length: Option<u64>,
    pub has_body: bool,
    /// The protocol that a 101 switches to.
    pub upgrade: Option<HeaderValue>,
}

impl ResponseHead {
    pub fn new(status: StatusCode) -> Self {
        Self {
            status,
            ..Self::default()
        }
    }

    /// Whether another response follows this response.
    pub fn is_interim(&self) -> bool {
        self.status.is_informational() && self.status != StatusCode::SWITCHING_PROTOCOLS
    }
}

/// Implements RFC 9112 §6.3.
pub(super) fn response_may_have_body(status: StatusCode, to_head_request: bool) -> bool {
    !to_head_request
        && !status.is_informational()
        && status != StatusCode::NO_CONTENT
        && status != StatusCode::NOT_MODIFIED
}
