//! Sets the larger set of forwarded headers that backends of ingress-nginx expect.

use http::{HeaderMap, HeaderName, HeaderValue};

use super::connection::{ConnectionInfo, address_value};
use super::forwarded::{ClientInfo, X_FORWARDED_HOST, X_FORWARDED_PROTO, remove_where};
use super::target;
use crate::model::{
    Forwarding, HeaderNames, RealIpOptions, TrustOriginFrom, cgi_name_byte, is_same_cgi_name,
};
use crate::wire::RequestHead;
use crate::wire::forwarded_for::{self, X_FORWARDED_FOR};

static X_FORWARDED_PORT: HeaderName = HeaderName::from_static("x-forwarded-port");
static X_FORWARDED_SCHEME: HeaderName = HeaderName::from_static("x-forwarded-scheme");
static X_SCHEME: HeaderName = HeaderName::from_static("x-scheme");
static X_REAL_IP: HeaderName = HeaderName::from_static("x-real-ip");
static X_ORIGINAL_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-original-forwarded-for");
static X_ORIGINAL_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-original-forwarded-host");
/// CGI turns this header into the backend's `HTTP_PROXY` variable.
static PROXY: HeaderName = HeaderName::from_static("proxy");

/// The proxy meets `100-continue` itself, and a backend might refuse any other expectation.
static EXPECT: HeaderName = http::header::EXPECT;

static REPLACED: [&HeaderName; 11] = [
    &X_FORWARDED_FOR,
    &X_FORWARDED_HOST,
    &X_FORWARDED_PORT,
    &X_FORWARDED_PROTO,
    &X_FORWARDED_SCHEME,
    &X_SCHEME,
    &X_REAL_IP,
    &X_ORIGINAL_FORWARDED_FOR,
    &X_ORIGINAL_FORWARDED_HOST,
    &PROXY,
    &EXPECT,
];

/// Whether the listener replaces this header, and keeps the incoming value in [`ClientInfo`].
pub(crate) fn replaces(client: &ConnectionInfo, name: &HeaderName) -> bool {
    matches!(
        client.listener().http_options.forwarding,
        Forwarding::RealIp(_)
    ) && REPLACED.contains(&name)
}

/// Whether a header is dropped for its name. A name that a CGI-style server would take for a
/// replaced header is always dropped.
pub(crate) fn is_invalid(options: &RealIpOptions, name: &HeaderName) -> bool {
    let mut symbols = (name.as_str().bytes()).filter(|&byte| cgi_name_byte(byte) != byte);
    let Some(first) = symbols.next() else {
        return false;
    };
    let is_allowed = match options.kept_names {
        HeaderNames::Standard => false,
        HeaderNames::WithUnderscores => first == b'_' && symbols.all(|byte| byte == b'_'),
        HeaderNames::Any => true,
    };
    !is_allowed || REPLACED.iter().any(|own| is_same_cgi_name(own, name))
}

pub(crate) fn set_forwarded_headers(
    options: &RealIpOptions,
    head: &mut RequestHead,
    client: &ConnectionInfo,
    client_info: &mut ClientInfo,
) {
    let headers = &mut head.headers;
    let mut original = HeaderMap::new();
    for (name, value) in headers.iter().filter(|(name, _)| REPLACED.contains(name)) {
        original.append(name, value.clone());
    }
    let trusted = &client.listener().peers.trusted_proxies;
    let named = (options.trusts_for_header && client.is_trusted)
        .then(|| forwarded_for::client(headers, &options.for_header, |hop| trusted.contains(hop)))
        .flatten();
    client_info.address = named.map(|address| address.to_canonical());
    remove_where(headers, |name| {
        original.contains_key(name) || is_invalid(options, name)
    });

    let incoming = |name: &HeaderName| match REPLACED.contains(&name) {
        true => joined(&original, name),
        false => joined(headers, name),
    };
    let (original_for, original_host) = (
        incoming(&options.for_header),
        incoming(&options.host_header),
    );
    let address = named.map_or_else(|| client.address.clone(), address_value);
    let chain = match options.keeps_chain {
        true => chain(&original, client),
        false => address.clone(),
    };
    let source_header =
        (options.proxy_protocol.as_ref()).and_then(|own| own.source_header.as_ref());
    if let Some(name) = source_header {
        let source = client
            .proxied
            .as_ref()
            .and_then(|proxied| match proxied.is_source_trusted {
                true => original_for.clone(),
                false => Some(proxied.source.clone()),
            });
        headers.remove(name);
        source.map(|source| headers.try_append(name, source));
    }
    let Origin { scheme, host, port } = origin(options, &original, client, client_info);
    let fields = [
        (&X_REAL_IP, Some(address)),
        (&X_FORWARDED_FOR, Some(chain)),
        (&X_FORWARDED_HOST, host.or_else(|| head.host.clone())),
        (&X_FORWARDED_PORT, Some(port)),
        (&X_FORWARDED_PROTO, Some(scheme.clone())),
        (&X_FORWARDED_SCHEME, Some(scheme.clone())),
        (&X_SCHEME, Some(scheme)),
        (&X_ORIGINAL_FORWARDED_FOR, original_for),
        (&X_ORIGINAL_FORWARDED_HOST, original_host),
    ];
    for (name, value) in fields {
        (value.filter(|value| !value.is_empty())).map(|value| headers.try_append(name, value));
    }
    client_info.original_headers = (!original.is_empty()).then(|| original.into());
}

/// What the client asked the first proxy for.
struct Origin {
    scheme: HeaderValue,
    /// `None` if it is the request's own host.
    host: Option<HeaderValue>,
    port: HeaderValue,
}

/// Also records whether the client used TLS.
fn origin(
    options: &RealIpOptions,
    original: &HeaderMap,
    client: &ConnectionInfo,
    client_info: &mut ClientInfo,
) -> Origin {
    let is_trusted = match options.origin_from {
        TrustOriginFrom::Nobody => false,
        TrustOriginFrom::TrustedProxies => client.is_trusted,
        TrustOriginFrom::Anyone => true,
    };
    let forwarded = |name| is_trusted.then(|| joined(original, name)).flatten();
    let proxied = (client.proxied.as_ref()).filter(|_| options.proxy_protocol.is_some());
    let proxy_port = proxied.map(|proxied| &proxied.port);
    let is_https_port = proxy_port.is_some_and(|port| port == "443");
    let scheme = forwarded(&X_FORWARDED_PROTO).filter(|_| !is_https_port);
    client_info.used_tls = match scheme.as_ref().map(first_member) {
        Some(name) => name.eq_ignore_ascii_case(b"https") || name.eq_ignore_ascii_case(b"wss"),
        None => is_https_port || client.is_tls(),
    };
    Origin {
        scheme: scheme.unwrap_or_else(|| client_info.scheme()),
        host: forwarded(&X_FORWARDED_HOST)
            .and_then(|hosts| HeaderValue::from_bytes(first_member(&hosts)).ok())
            .filter(|host| !host.is_empty()),
        port: (forwarded(&X_FORWARDED_PORT).or_else(|| proxy_port.cloned()))
            .unwrap_or_else(|| HeaderValue::from_static(target::default_port(client.is_tls()))),
    }
}

/// The incoming `X-Forwarded-For`, followed by the address that the request came from.
fn chain(original: &HeaderMap, client: &ConnectionInfo) -> HeaderValue {
    let last = (client.proxied.as_ref()).map_or(&client.address, |proxied| &proxied.source);
    let earlier = original.get_all(&X_FORWARDED_FOR).iter();
    let hops = earlier.filter(|line| !line.is_empty()).chain([last]);
    join(hops).unwrap_or_else(|| last.clone())
}

fn first_member(list: &HeaderValue) -> &[u8] {
    let mut members = list.as_bytes().split(|&byte| byte == b',');
    members.next().unwrap_or_default().trim_ascii()
}

fn joined(headers: &HeaderMap, name: &HeaderName) -> Option<HeaderValue> {
    join(headers.get_all(name).iter())
}

/// A single line is not copied.
fn join<'v>(mut lines: impl Iterator<Item = &'v HeaderValue>) -> Option<HeaderValue> {
    let first = lines.next()?;
    let Some(second) = lines.next() else {
        return Some(first.clone());
    };
    let all = Vec::from_iter(
        [first, second]
            .into_iter()
            .chain(lines)
            .map(HeaderValue::as_bytes),
    );
    all.join(&b", "[..]).try_into().ok()
}
