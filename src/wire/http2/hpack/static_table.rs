//! The static table (RFC 7541, Appendix A).

use bytes::Bytes;
use http::{HeaderName, HeaderValue, header};

use super::{Field, Pseudo};

pub(super) const LENGTH: usize = 61;

const PSEUDO_HEADERS: [(Pseudo, &str, &str); 14] = [
    (Pseudo::Authority, ":authority", ""),
    (Pseudo::Method, ":method", "GET"),
    (Pseudo::Method, ":method", "POST"),
    (Pseudo::Path, ":path", "/"),
    (Pseudo::Path, ":path", "/index.html"),
    (Pseudo::Scheme, ":scheme", "http"),
    (Pseudo::Scheme, ":scheme", "https"),
    (Pseudo::Status, ":status", "200"),
    (Pseudo::Status, ":status", "204"),
    (Pseudo::Status, ":status", "206"),
    (Pseudo::Status, ":status", "304"),
    (Pseudo::Status, ":status", "400"),
    (Pseudo::Status, ":status", "404"),
    (Pseudo::Status, ":status", "500"),
];

macro_rules! headers {
    ($($index:literal $name:ident)*) => {
        pub(super) fn index_of(name: &HeaderName) -> Option<usize> {
            match *name {
                $(header::$name => Some($index),)*
                _ => None,
            }
        }

        fn name_at(index: usize) -> Option<HeaderName> {
            match index {
                $($index => Some(header::$name),)*
                _ => None,
            }
        }
    };
}

headers! {
    15 ACCEPT_CHARSET 16 ACCEPT_ENCODING 17 ACCEPT_LANGUAGE
    18 ACCEPT_RANGES 19 ACCEPT 20 ACCESS_CONTROL_ALLOW_ORIGIN
    21 AGE 22 ALLOW 23 AUTHORIZATION
    24 CACHE_CONTROL 25 CONTENT_DISPOSITION 26 CONTENT_ENCODING
    27 CONTENT_LANGUAGE 28 CONTENT_LENGTH 29 CONTENT_LOCATION
    30 CONTENT_RANGE 31 CONTENT_TYPE 32 COOKIE
    33 DATE 34 ETAG 35 EXPECT
    36 EXPIRES 37 FROM 38 HOST
    39 IF_MATCH 40 IF_MODIFIED_SINCE 41 IF_NONE_MATCH
    42 IF_RANGE 43 IF_UNMODIFIED_SINCE 44 LAST_MODIFIED
    45 LINK 46 LOCATION 47 MAX_FORWARDS
    48 PROXY_AUTHENTICATE 49 PROXY_AUTHORIZATION 50 RANGE
    51 REFERER 52 REFRESH 53 RETRY_AFTER
    54 SERVER 55 SET_COOKIE 56 STRICT_TRANSPORT_SECURITY
    57 TRANSFER_ENCODING 58 USER_AGENT 59 VARY
    60 VIA 61 WWW_AUTHENTICATE
}

/// Returns the field, the length of its name and the length of its value.
pub(super) fn get(index: usize) -> Option<(Field, usize, usize)> {
    if let Some(&(pseudo, name, value)) = PSEUDO_HEADERS.get(index.checked_sub(1)?) {
        let field = Field::Pseudo(pseudo, Bytes::from_static(value.as_bytes()));
        return Some((field, name.len(), value.len()));
    }
    let (name, value) = match name_at(index)? {
        name @ header::ACCEPT_ENCODING => {
            (name, const { HeaderValue::from_static("gzip, deflate") })
        }
        name => (name, const { HeaderValue::from_static("") }),
    };
    let lengths = (name.as_str().len(), value.len());
    Some((Field::Header(name, value), lengths.0, lengths.1))
}
