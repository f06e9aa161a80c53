//! What a line says about its request.

use std::borrow::Cow;
use std::net::IpAddr;

use http::Method;

use super::fields::{Fields, IDENTITY, SENT_PATH, URI_AND_QUERY};
use super::summary::Cause;
use crate::model::normalise_path;
use crate::wire::host::name_and_port;

pub(super) const PATH_VARIABLES: [&str; 5] = [
    "request",
    "request_uri",
    URI_AND_QUERY,
    "uri",
    "document_uri",
];
const HOST_VARIABLES: [&str; 4] = ["best_http_host", "http_host", "host", "server_name"];
const OTHER_VARIABLES: [&str; 17] = [
    "args",
    "https",
    "namespace",
    "pass_access_scheme",
    "proxy_alternative_upstream_name",
    "proxy_host",
    "proxy_upstream_name",
    "query_string",
    "remote_addr",
    "request_method",
    "scheme",
    "service_name",
    "service_port",
    "ssl_protocol",
    "status",
    "the_real_ip",
    "upstream_addr",
];
const MAX_METHOD_LENGTH: usize = 32;
/// A namespace, a Service and a port's name are much shorter together.
const MAX_UPSTREAM_LENGTH: usize = 253;

/// A field is `None` if the line does not have it.
pub(crate) struct LoggedRequest<'l> {
    pub method: Option<&'l str>,
    /// The name in lower case, without a port.
    pub host: Option<Cow<'l, str>>,
    pub port: Option<u16>,
    /// The normalised path.
    pub path: Cow<'l, str>,
    pub has_tls: Option<bool>,
    /// What the user has said of a line without a scheme.
    pub given_tls: Option<bool>,
    pub status: Option<u16>,
    /// Whether nginx tried to reach a backend.
    pub was_forwarded: Option<bool>,
    pub(super) may_be_rewritten: bool,
    query: Option<&'l str>,
    fields: &'l Fields<'l>,
}

pub(super) fn is_used(variable: &str) -> bool {
    let prefixes = ["http_", "cookie_", "arg_"];
    let lists = [&PATH_VARIABLES[..], &HOST_VARIABLES, &OTHER_VARIABLES];
    prefixes.iter().any(|prefix| variable.starts_with(prefix))
        || lists.iter().any(|list| list.contains(&variable))
}

pub(crate) fn parse_host(text: &str) -> Option<(Cow<'_, str>, Option<u16>)> {
    let (name, port) = name_and_port(text)?;
    let name = match name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        true => name.to_ascii_lowercase().into(),
        false => name.into(),
    };
    Some((name, port.parse().ok()))
}

impl<'l> LoggedRequest<'l> {
    pub(super) fn new(fields: &'l Fields<'l>) -> Result<Self, Cause> {
        let has_tls = match fields.first(&["pass_access_scheme", "scheme"]) {
            Some("tcp" | "tls" | "udp") => return Err(Cause::NotHttp),
            Some("https") => Some(true),
            Some("http") => Some(false),
            _ => (fields.logged("ssl_protocol").or(fields.logged("https")))
                .map(|one| !one.is_empty()),
        };
        Self::read(fields, has_tls).ok_or(Cause::InvalidRequest)
    }

    fn read(fields: &'l Fields<'l>, has_tls: Option<bool>) -> Option<Self> {
        let (mut method, mut target) = (
            fields.logged("request_method"),
            fields.logged("request_uri"),
        );
        if let Some(line) = fields.logged("request") {
            let (own_method, rest) = line.split_once(' ')?;
            (method, target) = (Some(own_method), Some(rest.rsplit_once(" HTTP/")?.0));
        }
        if !method.is_none_or(is_method) {
            return None;
        }
        // `$server_name` can be a wildcard or a regex.
        let server_name = fields
            .first(&HOST_VARIABLES[3..])
            .filter(|name| name_and_port(name).is_some());
        let mut host = fields.first(&HOST_VARIABLES[..3]).or(server_name);
        let absolute =
            target.and_then(|url| url.strip_prefix("http://").or(url.strip_prefix("https://")));
        if let Some(rest) = absolute {
            let (authority, own) = rest.split_at(rest.find('/')?);
            (host, target) = (authority.rsplit('@').next(), Some(own));
        }
        let split = |target: &'l str| {
            let (path, query) = target.split_once('?').unwrap_or((target, ""));
            (path, Some(query))
        };
        let sent = (target.map(split)).or_else(|| Some((fields.logged(SENT_PATH)?, None)));
        let (path, query) = match (sent, fields.logged(URI_AND_QUERY)) {
            (Some(sent), _) => sent,
            (None, Some(both)) => split(both),
            (None, None) => (
                fields.first(&["uri", "document_uri"])?,
                fields.logged("args").or(fields.logged("query_string")),
            ),
        };
        let path = match normalise_path(path.starts_with('/').then_some(path)?) {
            Some(normal) => normal,
            // `$uri` is decoded, so its percent signs stand for themselves.
            None if sent.is_none() => normalise_path(&path.replace('%', "%25"))?
                .into_owned()
                .into(),
            None => return None,
        };
        let (host, port) = match host {
            Some(host) => parse_host(host).map(|(name, port)| (Some(name), port))?,
            None => (None, None),
        };
        Some(Self {
            method,
            host,
            port,
            path,
            has_tls,
            given_tls: None,
            status: fields.logged("status").and_then(|one| one.parse().ok()),
            was_forwarded: fields.logged("upstream_addr").map(|one| !one.is_empty()),
            may_be_rewritten: sent.is_none(),
            query,
            fields,
        })
    }

    pub(crate) fn client(&self) -> Option<IpAddr> {
        // A log viewer may have put the pod's name in front of the first field.
        let text = self.fields.first(&["remote_addr", "the_real_ip"])?;
        let address: IpAddr = text.rsplit(' ').next()?.parse().ok()?;
        Some(address.to_canonical())
    }

    pub(crate) fn identity(&self) -> Option<&'l str> {
        self.fields.first(&[IDENTITY])
    }

    /// Here and in the next two functions, `Some(None)` means that the request had no such value.
    pub(crate) fn header(&self, name: &str) -> Option<Option<&'l str>> {
        self.fields.named("http_", name).map(non_empty)
    }

    pub(crate) fn cookie(&self, name: &str) -> Option<Option<&'l str>> {
        match self.fields.logged("http_cookie") {
            Some(all) => Some(value_in(all.split(';').map(str::trim), name)),
            None => self.fields.named("cookie_", name).map(non_empty),
        }
    }

    pub(crate) fn parameter(&self, name: &str) -> Option<Option<&'l str>> {
        match self.query {
            Some(all) => Some(value_in(all.split('&'), name)),
            None => self.fields.named("arg_", name).map(non_empty),
        }
    }

    /// nginx's name for the backend, which is `NAMESPACE-SERVICE-PORT`.
    pub(crate) fn upstream(&self) -> Option<Cow<'l, str>> {
        let name = match self.fields.first(&["proxy_upstream_name", "proxy_host"]) {
            Some(name) => Cow::from(name),
            None => {
                let parts = ["namespace", "service_name", "service_port"];
                let [namespace, service, port] = parts.map(|name| self.fields.first(&[name]));
                format!("{}-{}-{}", namespace?, service?, port?).into()
            }
        };
        is_upstream(&name).then_some(name)
    }

    /// The canary that took the request, in the form of [`Self::upstream`].
    pub(crate) fn canary(&self) -> Option<Option<&'l str>> {
        let name = self.fields.logged("proxy_alternative_upstream_name")?;
        Some(is_upstream(name).then_some(name))
    }
}

fn is_method(text: &str) -> bool {
    text.len() <= MAX_METHOD_LENGTH
        && Method::from_bytes(text.as_bytes()).is_ok_and(|method| method != Method::CONNECT)
}

fn is_upstream(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-.".contains(&byte);
    (1..=MAX_UPSTREAM_LENGTH).contains(&name.len()) && name.bytes().all(is_allowed)
}

fn non_empty(value: &str) -> Option<&str> {
    (!value.is_empty()).then_some(value)
}

fn value_in<'l>(pairs: impl Iterator<Item = &'l str>, name: &str) -> Option<&'l str> {
    let mut pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.find_map(|(own, value)| (own == name).then_some(value))
}
