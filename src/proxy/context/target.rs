//! Validates a request's host and target, and normalises them for routing.

use std::borrow::Cow;

use http::{Method, Version};
use percent_encoding::percent_decode;

use crate::model::{Action, HostPort, HttpOptions, Protocol, normalise_path};
use crate::proxy::error::failure::Failure;
use crate::wire::{RequestHead, host, path_ambiguity};

const INVALID_HOST: Failure = Failure::BadRequest("invalid Host");
/// Escaping triples the length of bytes that are not UTF-8, and the cost of checking them.
const MAX_ESCAPED_PATH: usize = 16 * 1024;

/// Routing later decides whether the backend gets the normalised path or the path as it was sent.
pub(crate) fn normalise(head: &mut RequestHead, http_options: &HttpOptions) -> Result<(), Failure> {
    if head.method == Method::CONNECT {
        return normalise_connect(head, http_options);
    }
    if !http_options.versions.contains(&head.version) {
        return Err(Failure::WrongVersion);
    }
    if !head.target.starts_with('/') || head.target.contains('#') {
        return Err(Failure::BadRequest(
            "the target is not a path with an optional query",
        ));
    }
    if let Some(most) = http_options.max_request_line
        && head.method.as_str().len() + head.target_to_send().len() + "  HTTP/1.1\r\n".len() > most
    {
        return Err(Failure::TargetTooLong);
    }
    let path = head.path();
    if head.raw_target.is_some() && path.len() > MAX_ESCAPED_PATH {
        return Err(Failure::BadRequest(
            "the path is long, and the target is not UTF-8",
        ));
    }
    if http_options.normalises_paths
        && let Cow::Owned(normal) =
            normalise_path(path).ok_or(Failure::BadRequest("the path has an invalid % escape"))?
        && normal != path
    {
        head.set_normal_path(normal);
    }
    if http_options.merges_slashes
        && let Some(merged) = path_ambiguity::merge_slashes(head.path())
    {
        head.set_normal_path(merged);
        head.discard_raw_path();
    }
    Ok(())
}

/// The checks of [`HttpOptions::has_strict_request_line`]. A path that is plain has no escape, dot
/// segment or repeated slash.
#[inline]
pub(crate) fn check_strictly(
    head: &RequestHead,
    host: &str,
    is_plain: bool,
) -> Result<(), Failure> {
    if host.as_bytes().windows(2).any(|pair| pair == b"..") {
        return Err(INVALID_HOST);
    }
    match is_plain && matches!(head.method, Method::GET | Method::POST) {
        true => Ok(()),
        false => check_method_and_path(head),
    }
}

fn check_method_and_path(head: &RequestHead) -> Result<(), Failure> {
    let is_allowed = |byte: u8| byte.is_ascii_uppercase() || matches!(byte, b'_' | b'-');
    if !head.method.as_str().bytes().all(is_allowed) {
        return Err(Failure::BadRequest("invalid method"));
    }
    let path = Cow::from(percent_decode(head.path_to_send()));
    if path.contains(&0) {
        return Err(Failure::BadRequest("the path has a zero byte"));
    }
    let mut segments = path.split(|&byte| byte == b'/');
    let depth = segments.try_fold(0_usize, |depth, segment| match segment {
        b"" | b"." => Some(depth),
        b".." => depth.checked_sub(1),
        _ => Some(depth + 1),
    });
    depth.ok_or(Failure::BadRequest("the path leaves the root"))?;
    match head.method == Method::TRACE {
        true => Err(Failure::TraceRefused),
        false => Ok(()),
    }
}

fn normalise_connect(head: &mut RequestHead, http_options: &HttpOptions) -> Result<(), Failure> {
    if http_options.has_strict_request_line && head.version != Version::HTTP_2 {
        return Err(Failure::BadRequest("the target is not a path"));
    }
    if !http_options.allows_connect || head.version == Version::HTTP_2 {
        return Err(Failure::ConnectRefused);
    }
    if head.has_body || host::name_and_port(&head.target).is_none_or(|(_, port)| port.is_empty()) {
        return Err(Failure::BadRequest("CONNECT takes HOST:PORT and no body"));
    }
    head.host = head.replace_target("/".to_owned()).try_into().ok();
    Ok(())
}

/// A client of a forward proxy that asks for an `https://` URL relies on the proxy for TLS.
#[cold]
pub(crate) fn check_https(http_options: &HttpOptions, action: &Action) -> Result<(), Failure> {
    let is_forward_proxy = http_options.host_port == HostPort::Always;
    match action {
        Action::Forward(backend)
            if is_forward_proxy && !matches!(backend.protocol, Protocol::Tls(_)) =>
        {
            Err(Failure::BadRequest(
                "the URL is https://, but this port of the Service is not reached over TLS",
            ))
        }
        _ => Ok(()),
    }
}

/// Returns the host in lower case, without a final dot.
pub(crate) fn host_name(head: &RequestHead, form: HostPort) -> Result<Cow<'_, str>, Failure> {
    let (name, port) = name_and_port(head)?;
    let name = match name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        true => name.to_ascii_lowercase().into(),
        false => name.into(),
    };
    Ok(match (form, port) {
        (HostPort::Ignored, _) | (HostPort::AsSent, "") => name,
        (HostPort::Always, "") => format!("{name}:{}", default_port(head.has_https_scheme)).into(),
        (_, port) => format!("{name}:{port}").into(),
    })
}

#[inline]
pub(crate) fn name_and_port(head: &RequestHead) -> Result<(&str, &str), Failure> {
    let host = head.host.as_ref().and_then(|host| host.to_str().ok());
    host.and_then(host::name_and_port).ok_or(INVALID_HOST)
}

pub(crate) fn default_port(uses_tls: bool) -> &'static str {
    if uses_tls { "443" } else { "80" }
}

pub(crate) fn without_credentials(authority: &[u8]) -> &[u8] {
    memchr::memrchr(b'@', authority).map_or(authority, |at| &authority[at + 1..])
}
