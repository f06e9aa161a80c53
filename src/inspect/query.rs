//! The request that someone wants explained, and the listeners that could get it.

use std::net::{IpAddr, Ipv4Addr};

use http::{HeaderName, HeaderValue, Method, Uri};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::api::Quoted;
use crate::model::ListenerProtocol;
use crate::proxy::{DryRunRequest, Listening};
use crate::wire::host::name_and_port;

/// A documentation address from RFC 5737, so it should be on no allow or deny list.
pub(super) const DEFAULT_CLIENT: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
/// The characters that a browser escapes.
pub(super) const URL_ESCAPES: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// The request as the user typed it.
#[derive(Default)]
pub(crate) struct ExplainQuery {
    pub(crate) url: String,
    pub(crate) method: Option<String>,
    pub(crate) headers: Vec<String>,
    pub(crate) client: Option<String>,
    pub(crate) listener: Option<String>,
}

pub(super) struct Request {
    pub(super) scheme: &'static str,
    uri: Uri,
    method: Method,
    headers: Vec<(HeaderName, HeaderValue)>,
    pub(super) client: IpAddr,
}

impl ExplainQuery {
    pub(crate) fn from_query(query: &str) -> Result<Self, String> {
        let mut parsed = Self::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            let given = (!value.trim().is_empty()).then(|| value.into_owned());
            match &*name {
                "url" => parsed.url = given.unwrap_or_default(),
                "method" => parsed.method = given,
                "header" => parsed.headers.extend(given),
                "client" => parsed.client = given,
                "listener" => parsed.listener = given,
                _ => {
                    return Err(format!(
                        "{} is not url, method, header, client or listener",
                        Quoted(&name)
                    ));
                }
            }
        }
        Ok(parsed)
    }

    pub(crate) fn to_query(&self) -> String {
        let single = [
            ("method", &self.method),
            ("client", &self.client),
            ("listener", &self.listener),
        ];
        form_urlencoded::Serializer::new(String::new())
            .append_pair("url", &self.url)
            .extend_pairs(
                single
                    .into_iter()
                    .filter_map(|(name, value)| Some((name, value.as_ref()?))),
            )
            .extend_pairs(self.headers.iter().map(|header| ("header", header)))
            .finish()
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        self.parse().map(drop)
    }

    /// Errors quote neither the URL nor a header's value, because both may hold credentials.
    pub(super) fn parse(&self) -> Result<Request, String> {
        let (scheme, uri) = parse_url(self.url.trim())?;
        let method = self.method.as_deref().map_or("GET", str::trim);
        let address = |text: &str| {
            text.trim()
                .parse()
                .map_err(|_| format!("the client {} is not an IP address", Quoted(text)))
        };
        Ok(Request {
            scheme,
            uri,
            method: method
                .parse()
                .map_err(|_| format!("{} is not a method", Quoted(method)))?,
            headers: (1..)
                .zip(&self.headers)
                .map(|(number, line)| parse_header(number, line))
                .collect::<Result<_, _>>()?,
            client: self.client.as_deref().map_or(Ok(DEFAULT_CLIENT), address)?,
        })
    }
}

fn parse_url(text: &str) -> Result<(&'static str, Uri), String> {
    const EXPECTED: &str = "expected a URL such as https://shop.example.com/cart";
    let text = text.split('#').next().unwrap_or_default();
    let (scheme, rest) = text
        .split_once("://")
        .filter(|(scheme, _)| !scheme.contains(['/', '?']))
        .unwrap_or(("http", text));
    let scheme = match &*scheme.to_ascii_lowercase() {
        "http" | "ws" => "http",
        "https" | "wss" => "https",
        "tls" => "tls",
        "tcp" => "tcp",
        "udp" => "udp",
        _ => return Err("the URL's scheme is not http, https, tls, tcp or udp".into()),
    };
    if !rest.split(['/', '?']).next().unwrap_or_default().is_ascii() {
        return Err("give the URL's host in its ASCII form, such as xn--bcher-kva.example".into());
    }
    let uri: Uri = format!("{scheme}://{}", utf8_percent_encode(rest, URL_ESCAPES))
        .parse()
        .map_err(|_| EXPECTED)?;
    match uri
        .authority()
        .map(|authority| (authority.as_str(), authority.host()))
    {
        Some((whole, _)) if whole.contains('@') => {
            Err("leave the user and password out of the URL".into())
        }
        Some((whole, host)) if whole != host && uri.port_u16().is_none() => {
            Err("the URL's port is not a number up to 65535".into())
        }
        Some((_, host)) if !host.is_empty() => Ok((scheme, uri)),
        _ => Err(EXPECTED.into()),
    }
}

fn parse_header(number: usize, line: &str) -> Result<(HeaderName, HeaderValue), String> {
    let field = line.split_once(':').and_then(|(name, value)| {
        Some((
            name.trim().parse().ok()?,
            HeaderValue::from_bytes(value.trim().as_bytes()).ok()?,
        ))
    });
    field.ok_or_else(|| format!("header {number} is not of the form 'Name: value'"))
}

impl Request {
    /// The listeners on the request's port. If there are none, the listeners whose port a Service
    /// or a load balancer may remap.
    pub(super) fn listeners<'l>(&self, all: &'l [Listening]) -> Vec<&'l Listening> {
        let fitting = all.iter().filter(|listening| self.can_use(listening));
        let (mut exact, mut possible) = (Vec::new(), Vec::new());
        for listening in fitting {
            let listener = listening.listener();
            let ports = [
                listener.http_options.public_port,
                Some(listening.address.port()),
            ];
            if self.port().is_some() && ports.contains(&self.port()) {
                exact.push(listening);
            } else if listener.http_options.public_port.is_none() && listener.protocol.is_http() {
                possible.push(listening);
            }
        }
        match exact.is_empty() || self.uri.port_u16().is_none() {
            true => [exact, possible].concat(),
            false => exact,
        }
    }

    pub(super) fn can_use(&self, listening: &Listening) -> bool {
        let listener = listening.listener();
        match self.scheme {
            "http" => listener.protocol == ListenerProtocol::Http,
            "https" | "tls" => listener.protocol.has_tls() || listener.http_options.allows_connect,
            "tcp" => listener.protocol == ListenerProtocol::Tcp,
            _ => listener.protocol == ListenerProtocol::Udp,
        }
    }

    pub(super) fn port(&self) -> Option<u16> {
        self.uri.port_u16().or(match self.scheme {
            "http" => Some(80),
            "https" | "tls" => Some(443),
            _ => None,
        })
    }

    pub(super) fn host(&self) -> &str {
        self.uri.host().unwrap_or_default()
    }

    /// An approximation of the normalised host that routing uses.
    pub(super) fn routed_host(&self) -> String {
        let sent = self
            .headers
            .iter()
            .find(|(name, _)| name == "host")
            .and_then(|(_, host)| name_and_port(host.to_str().ok()?));
        sent.map_or(self.host(), |(name, _)| name)
            .trim_end_matches('.')
            .to_ascii_lowercase()
    }

    pub(super) fn has_header(&self, name: &str) -> bool {
        self.headers.iter().any(|(own, _)| own == name)
    }

    pub(super) fn to_dry_run(&self, listening: &Listening) -> DryRunRequest {
        let host = self.host();
        let (mut authority, query) = (
            self.uri
                .authority()
                .map_or("", |all| all.as_str())
                .to_owned(),
            self.uri.query(),
        );
        // A client of a forward proxy asks for a tunnel.
        let start = if self.scheme != "http" && listening.listener().http_options.allows_connect {
            authority = format!("{host}:{}", self.port().unwrap_or_default());
            format!("CONNECT {authority}")
        } else {
            format!(
                "{} {}{}",
                self.method,
                self.uri.path(),
                query.map(|query| format!("?{query}")).unwrap_or_default()
            )
        };
        let mut head = format!("{start} HTTP/1.1\r\n").into_bytes();
        let own_host = (!self.has_header("host")).then_some(("host", authority.as_bytes()));
        for (name, value) in own_host.into_iter().chain(
            self.headers
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_bytes())),
        ) {
            head.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
        }
        head.extend(b"\r\n");
        // RFC 6066 §3: an address is not sent as a server name.
        let is_address = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        DryRunRequest {
            server_name: if is_address {
                String::new()
            } else {
                host.trim_end_matches('.').to_ascii_lowercase()
            },
            head: head.into(),
            client: self.client,
        }
    }
}
