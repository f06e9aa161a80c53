//! The ConfigMap's keys that are about clients' connections, and the access log.

use std::net::Ipv4Addr;

use http::{HeaderName, HeaderValue};
use ipnet::IpNet;

use crate::api::{Finding, Quoted};
use crate::model::{
    Forwarding, HeaderNames, Listener, LogLine, Name, Networks, Peers, ProxyProtocolOptions,
    RealIpOptions, RequestIds, ServerHeader, Template, TlsVersion, TrustOriginFrom,
};
use crate::telemetry::NGINX_LOG_FORMAT;
use crate::translate::annotations::{values, variables};
use crate::translate::core::options::Compat;
use crate::translate::ingress::nginx::builder::Builder;
use crate::translate::policy::access::every_network;

const HEAD_SIZES: std::ops::RangeInclusive<u64> = 1024..=512 * 1024;
/// The request line must fit into one of nginx's buffers for large headers.
const BUFFER_SIZE: u64 = 8 * 1024;

impl Builder<'_> {
    /// Settings from flags stay in force unless the ConfigMap overrides them.
    pub(super) fn listener(&mut self, by_flags: &Listener, compat: &Compat) -> Listener {
        let (annotations, mut listener) = (self.annotations, by_flags.clone());
        listener.http_options.forwarding =
            Forwarding::RealIp(self.real_ip_options(&mut listener.peers).into());
        let Listener {
            http_options,
            limits,
            peers,
            ..
        } = &mut listener;
        http_options.matches_decoded_path = true;
        http_options.allows_irregular_upgrades = true;
        http_options.sends_grpc_statuses = false;
        http_options.has_strict_request_line = true;
        let buffers = annotations.text_or("large-client-header-buffers", "");
        let buffer_size = buffers.split_whitespace().nth(1).and_then(values::size);
        http_options.max_request_line = Some(buffer_size.unwrap_or(BUFFER_SIZE) as usize);
        http_options.default_host = Some(http::HeaderValue::from_static("_"));
        http_options.server = self.server_header();
        http_options.request_ids = RequestIds {
            keeps_any: true,
            are_generated: !annotations.is_off("generate-request-id"),
            are_returned: false,
        };
        http_options.obeys_accel_headers = true;
        http_options.log_line = compat.uses_nginx_log_format.then(|| self.log_line().into());
        http_options
            .alpn
            .retain(|name| &**name != "h2" || annotations.flag("use-http2") != Some(false));
        limits.max_streams = annotations.count("http2-max-concurrent-streams");
        limits.keep_alive_timeout = annotations.seconds("keep-alive");
        if annotations.count("keep-alive") == Some(0) {
            let message =
                "has no effect. With 0, nginx closes each client connection after one request";
            self.note_difference("keep-alive", message, "");
        }
        limits.head_timeout = annotations.seconds("client-header-timeout");
        limits.max_head_size = self.head_size();
        peers.tls_min_version = self.min_version().unwrap_or(peers.tls_min_version);
        listener
    }

    fn server_header(&mut self) -> ServerHeader {
        if !self.annotations.is_on("server-tokens") {
            return ServerHeader::Removed;
        }
        let message = "Gunwale never sends nginx's name and version in the Server header";
        self.note_difference("server-tokens", message, "");
        match self.annotations.is_on("allow-backend-server-header") {
            true => ServerHeader::Untouched,
            false => ServerHeader::Always(HeaderValue::from_static("gunwale")),
        }
    }

    fn real_ip_options(&mut self, peers: &mut Peers) -> RealIpOptions {
        let annotations = self.annotations;
        let proxies = match annotations.has("proxy-real-ip-cidr") {
            true => annotations.networks("proxy-real-ip-cidr"),
            false => Networks::from_iter(IpNet::new(Ipv4Addr::UNSPECIFIED.into(), 0)),
        };
        let uses_headers = annotations.is_on("use-forwarded-headers");
        let origin_from = match (peers.trusted_proxies.is_empty(), uses_headers) {
            (false, _) => TrustOriginFrom::TrustedProxies,
            (true, true) => TrustOriginFrom::Anyone,
            (true, false) => TrustOriginFrom::Nobody,
        };
        if peers.trusted_proxies.is_empty() && (uses_headers || annotations.is_on("enable-real-ip"))
        {
            peers.trusted_proxies = proxies.clone();
        }
        let proxy_protocol =
            (annotations.is_on("use-proxy-protocol")).then(|| self.proxy_protocol(peers, proxies));
        let trusts_origin = origin_from != TrustOriginFrom::Nobody;
        RealIpOptions {
            for_header: self.header_name("forwarded-for-header", "x-forwarded-for"),
            // The PROXY header names the client, unless that client may be a CDN with trusted
            // headers.
            trusts_for_header: trusts_origin || proxy_protocol.is_none(),
            host_header: self.header_name("forwarded-host-header", "x-forwarded-host"),
            origin_from,
            keeps_chain: trusts_origin && annotations.is_on("compute-full-forwarded-for"),
            kept_names: self.kept_names(),
            proxy_protocol,
        }
    }

    fn proxy_protocol(&mut self, peers: &mut Peers, proxies: Networks) -> ProxyProtocolOptions {
        let mut trusted_peers = peers.proxy_protocol_from.clone();
        if trusted_peers.is_empty() {
            (trusted_peers, peers.proxy_protocol_from) = (proxies, every_network());
        }
        let source_header = self.annotations.is_on("use-forwarded-headers").then(|| {
            let message = "with use-forwarded-headers, nginx lets any client name its own address in X-Forwarded-For-Proxy-Protocol, and may take the load balancer for the client. Gunwale does neither";
            self.note_difference("use-proxy-protocol", message, "");
            self.header_name("forwarded-for-proxy-protocol-header", "x-forwarded-for-proxy-protocol")
        });
        ProxyProtocolOptions {
            trusted_peers,
            source_header,
        }
    }

    fn kept_names(&mut self) -> HeaderNames {
        let (name, kept) = if self.annotations.is_off("ignore-invalid-headers") {
            ("ignore-invalid-headers", HeaderNames::Any)
        } else if self.annotations.is_on("enable-underscores-in-headers") {
            (
                "enable-underscores-in-headers",
                HeaderNames::WithUnderscores,
            )
        } else {
            return HeaderNames::Standard;
        };
        let message = "other spellings of a header that Gunwale sets, such as X_Real_IP, are still dropped. nginx passes them on";
        self.note_difference(name, message, "");
        kept
    }

    fn header_name(&mut self, key: &str, default: &'static str) -> HeaderName {
        let name = HeaderName::try_from(self.annotations.text_or(key, default));
        name.unwrap_or_else(|_| {
            self.refuse(key, "is not a header's name", "correct it");
            HeaderName::from_static(default)
        })
    }

    fn head_size(&mut self) -> Option<usize> {
        const NAME: &str = "large-client-header-buffers";
        let words = self.annotations.text(NAME)?.split_once(' ');
        let size = words.and_then(|(count, size)| {
            values::size(size.trim())?.checked_mul(values::count(count)?.into())
        });
        if size.is_none() {
            let fix = "write a number and a size, such as 4 8k";
            self.warn(NAME, "is not valid", fix);
        } else {
            let message = "one header may take all of the buffers, and larger headers get 431, where nginx returns 400";
            self.note_difference(NAME, message, "");
        }
        Some(size?.clamp(*HEAD_SIZES.start(), *HEAD_SIZES.end()) as usize)
    }

    fn min_version(&mut self) -> Option<TlsVersion> {
        let versions = Vec::from_iter(self.annotations.text("ssl-protocols")?.split_whitespace());
        if let Some(other) = versions
            .iter()
            .find(|version| !matches!(**version, "TLSv1.2" | "TLSv1.3"))
        {
            self.warn(
                "ssl-protocols",
                format_args!("{} is not supported", Quoted(other)),
                "see that no client needs it, then remove it",
            );
        }
        (!versions.contains(&"TLSv1.2") && versions.contains(&"TLSv1.3"))
            .then_some(TlsVersion::V1_3)
    }

    fn log_line(&mut self) -> LogLine {
        let annotations = self.annotations;
        let escapes_as_json = annotations.is_on("log-format-escape-json");
        let text = annotations
            .text("log-format-upstream")
            .unwrap_or(NGINX_LOG_FORMAT)
            .replace(['\r', '\n'], " ");
        let template = variables::parse(&text, |name| {
            Some(variables::listener_variable(name).or_else(|| variables::log_variable(name)).unwrap_or_else(|| {
                let message = format!(
                    "the variable {} is not known or holds credentials, and is logged as empty",
                    Quoted(name)
                );
                self.report(
                    "log-format-upstream",
                    Finding::warning("InvalidAnnotation", message).fix(variables::FIX),
                );
                Template::from(if escapes_as_json { "" } else { "-" })
            }))
        });
        LogLine {
            template: template.unwrap_or_default(),
            escapes_as_json,
            skipped: Vec::from_iter(annotations.list("skip-access-log-urls").map(Name::from)),
        }
    }
}
