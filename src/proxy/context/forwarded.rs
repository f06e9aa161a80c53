//! Finds a request's original client, and sets the forwarded headers for the backend.

use std::net::IpAddr;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::connection::ConnectionInfo;
use super::real_ip;
use crate::model::{Forwarding, HttpOptions, cgi_name_byte, has_nonstandard_name};
use crate::wire::RequestHead;
use crate::wire::forwarded_for::{self, X_FORWARDED_FOR, from_the_right};

pub(crate) static X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
pub(crate) static X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

/// The original client. It differs from the peer if the peer is a trusted proxy.
#[derive(Clone)]
pub(crate) struct ClientInfo {
    /// The address is `None` if the peer is the client.
    pub(crate) address: Option<IpAddr>,
    pub(crate) used_tls: bool,
    /// The proxy has given the request its `X-Request-ID`.
    pub(crate) has_generated_id: bool,
    /// The incoming values of the headers that [`real_ip`] replaces.
    pub(crate) original_headers: Option<Box<HeaderMap>>,
}

impl ClientInfo {
    pub(crate) fn peer(client: &ConnectionInfo) -> Self {
        Self {
            address: None,
            used_tls: client.is_tls(),
            has_generated_id: false,
            original_headers: None,
        }
    }

    pub(crate) fn scheme(&self) -> HeaderValue {
        match self.used_tls {
            true => const { HeaderValue::from_static("https") },
            false => const { HeaderValue::from_static("http") },
        }
    }
}

pub(crate) fn set_forwarded_headers(head: &mut RequestHead, client: &ConnectionInfo) -> ClientInfo {
    let mut client_info = ClientInfo::peer(client);
    let http_options = &client.listener().http_options;
    if !http_options.reserved_headers.is_empty() {
        remove_where(&mut head.headers, |name| {
            http_options.reserved_headers.contains(name)
        });
    }
    match &http_options.forwarding {
        Forwarding::Replace => replace(head, client, &mut client_info),
        Forwarding::Append => {
            append(&mut head.headers, &client.address, b",");
            if http_options.trusted_hops == 0 {
                (head.headers).insert(&X_FORWARDED_PROTO, client_info.scheme());
            }
            trust_scheme(&mut head.headers, http_options, &mut client_info);
        }
        Forwarding::Trust => trust_scheme(&mut head.headers, http_options, &mut client_info),
        Forwarding::Keep => {}
        Forwarding::RealIp(settings) => {
            real_ip::set_forwarded_headers(settings, head, client, &mut client_info)
        }
    }
    client_info
}

fn trust_scheme(headers: &mut HeaderMap, options: &HttpOptions, client_info: &mut ClientInfo) {
    if let Some(scheme) = &options.forced_scheme {
        headers.insert(&X_FORWARDED_PROTO, scheme.clone());
    }
    let scheme = (headers.entry(&X_FORWARDED_PROTO)).or_insert(client_info.scheme());
    client_info.used_tls = scheme.as_bytes().eq_ignore_ascii_case(b"https");
}

/// The client's address by [`HttpOptions::trusted_hops`], if the listener trusts `X-Forwarded-For`.
pub(crate) fn client_before_trusted_hops(
    headers: &HeaderMap,
    options: &HttpOptions,
) -> Option<IpAddr> {
    if options.forwarding != Forwarding::Trust && options.trusted_hops == 0 {
        return None;
    }
    let hop = from_the_right(headers, &X_FORWARDED_FOR).nth(options.trusted_hops.into())?;
    str::from_utf8(hop).ok()?.parse().ok()
}

fn append(headers: &mut HeaderMap, peer: &HeaderValue, separator: &[u8]) {
    let hops = headers.get_all(&X_FORWARDED_FOR).iter().chain([peer]);
    let chain = hops
        .map(HeaderValue::as_bytes)
        .collect::<Vec<_>>()
        .join(separator);
    headers.insert(
        &X_FORWARDED_FOR,
        chain.try_into().unwrap_or_else(|_| peer.clone()),
    );
}

/// Sets `X-Forwarded-For`, `-Proto` and `-Host`. Incoming values are used only from a trusted
/// proxy.
fn replace(head: &mut RequestHead, client: &ConnectionInfo, client_info: &mut ClientInfo) {
    let headers = &mut head.headers;
    let (mut chain, mut host) = (client.address.clone(), head.host.clone());
    if client.is_trusted {
        let trusted = &client.listener().peers.trusted_proxies;
        let hops =
            forwarded_for::trusted_hops(headers, &X_FORWARDED_FOR, |hop| trusted.contains(hop));
        client_info.address = hops.last().copied();
        let mut text: Vec<u8> = hops
            .iter()
            .rev()
            .flat_map(|hop| format!("{hop}, ").into_bytes())
            .collect();
        text.extend_from_slice(chain.as_bytes());
        chain = text.try_into().unwrap_or(chain);
        if let Some(scheme) = from_the_right(headers, &X_FORWARDED_PROTO).next() {
            client_info.used_tls =
                scheme.eq_ignore_ascii_case(b"https") || scheme.eq_ignore_ascii_case(b"wss");
        }
        host = from_the_right(headers, &X_FORWARDED_HOST)
            .next()
            .and_then(|host| host.try_into().ok())
            .or(host);
    }
    if headers
        .keys()
        .any(|name| name.as_str().starts_with(['x', 'f']))
    {
        remove_untrusted_forwarded_headers(headers, client.is_trusted);
    }
    headers.insert(&X_FORWARDED_FOR, chain);
    headers.insert(&X_FORWARDED_PROTO, client_info.scheme());
    if let Some(host) = host {
        headers.insert(&X_FORWARDED_HOST, host);
    }
}

/// CGI-style servers read `_` and `.` as `-`. Such spellings are removed even if the peer is
/// trusted, because a trusted proxy passes them on unchecked.
pub(crate) fn remove_untrusted_forwarded_headers(headers: &mut HeaderMap, is_trusted: bool) {
    remove_where(headers, |name| {
        let text = name.as_str();
        let starts_with = |prefix: &str| {
            text.bytes()
                .map(cgi_name_byte)
                .take(prefix.len())
                .eq(prefix.bytes())
        };
        let is = |whole: &str| text.len() == whole.len() && starts_with(whole);
        match starts_with("x-forwarded-") || is("forwarded") || is("x-real-ip") {
            true => !is_trusted || has_nonstandard_name(name),
            false => is("x-request-id") && has_nonstandard_name(name),
        }
    });
}

pub(crate) fn remove_where(headers: &mut HeaderMap, is_unwanted: impl Fn(&HeaderName) -> bool) {
    let unwanted: Vec<_> = headers
        .keys()
        .filter(|name| is_unwanted(name))
        .cloned()
        .collect();
    for name in unwanted {
        headers.remove(name);
    }
}
