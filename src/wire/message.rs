use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Version};
use percent_encoding::{AsciiSet, percent_encode};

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

    /// Sets the target that rules see and that the backend gets. Returns the old target.
    pub fn replace_target(&mut self, target: String) -> String {
        self.raw_target = None;
        std::mem::replace(&mut self.target, target)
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

#[derive(Debug, Default)]
pub struct ResponseHead {
    pub status: StatusCode,
    /// The HTTP/1 reason phrase, if it is not the standard phrase.
    pub reason: Option<Bytes>,
    /// End-to-end headers only, except the headers that have their own field in this struct.
    pub headers: HeaderMap,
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
