//! nginx's `$variables`, as the gaps of a template.

use http::HeaderName;

use crate::api::Quoted;
use crate::model::{CertificatePart, Ending, Escape, Fact, Label, Template};

pub(super) const FIX: &str = "use only the variables that the docs list";
/// A rule sets these itself, if some text asks for them.
pub(super) const OF_RULES: [&str; 3] = ["location_path", "service_name", "service_port"];

/// The error is in words.
pub(super) fn parse(
    mut text: &str,
    mut look_up: impl FnMut(&str) -> Option<Template>,
) -> Result<Template, String> {
    let mut template = Template::default();
    while let Some((before, rest)) = text.split_once('$') {
        let length = match rest.starts_with(|first: char| first.is_ascii_digit()) {
            true => 1,
            false => rest
                .bytes()
                .take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
                .count(),
        };
        let name;
        (name, text) = rest
            .strip_prefix('{')
            .and_then(|rest| rest.split_once('}'))
            .unwrap_or(rest.split_at(length));
        let gap = match name.parse() {
            _ if name.is_empty() => Some("$".into()),
            Ok(group @ 0..=9) => Some(Fact::Group(group).into()),
            _ => look_up(&name.to_ascii_lowercase()),
        };
        template = template
            .then(before)
            .then(gap.ok_or_else(|| format!("the variable {} is not known", Quoted(name)))?);
    }
    Ok(template.then(text))
}

/// One that a filter sets.
pub(super) fn own(name: &str) -> Template {
    Fact::Variable(name.into()).into()
}

pub(super) fn header(name: &'static str) -> Template {
    Fact::Header(HeaderName::from_static(name)).into()
}

pub(super) fn header_name(spelled: &str) -> Option<HeaderName> {
    spelled.replace('_', "-").try_into().ok()
}

pub(super) fn of_requests(name: &str) -> Option<Template> {
    let escaped = |fact: Fact| Some(Template::from(fact).escaped(Escape::AllButUnreserved));
    let fact = match name {
        "host" | "server_name" => Fact::AskedHostName,
        "http_host" => Fact::AskedHost,
        "best_http_host" => return Some(header("x-forwarded-host")),
        "scheme" | "pass_access_scheme" => Fact::Scheme,
        "server_port" | "pass_port" | "pass_server_port" => Fact::UsualPort,
        "https" => Fact::TlsMark,
        "uri" | "document_uri" => Fact::Path,
        "request_uri" => Fact::AskedTarget,
        "escaped_request_uri" => return escaped(Fact::AskedTarget),
        "request" => {
            return Some(
                Template::from(Fact::Method)
                    .then(" ")
                    .then(Fact::AskedTarget)
                    .then(" ")
                    .then(Fact::Protocol),
            );
        }
        "request_method" => Fact::Method,
        "server_protocol" => Fact::Protocol,
        "args" | "query_string" => Fact::Query(None),
        "is_args" => Fact::QueryMark,
        "remote_addr" | "the_real_ip" => Fact::ClientAddress,
        // nginx's is four or sixteen bytes, which tell the same clients apart.
        "binary_remote_addr" => Fact::ClientAddress,
        "realip_remote_addr" | "proxy_protocol_addr" => Fact::PeerAddress,
        "proxy_add_x_forwarded_for" => return Some(header("x-forwarded-for")),
        "req_id" | "request_id" => return Some(header("x-request-id")),
        "content_type" => return Some(header("content-type")),
        "remote_user" => Fact::User,
        "literal_dollar" => return Some("$".into()),
        "ssl_client_verify" => Fact::Certificate(CertificatePart::Verdict),
        "ssl_client_s_dn" => Fact::Certificate(CertificatePart::Subject),
        "ssl_client_i_dn" => Fact::Certificate(CertificatePart::Issuer),
        "ssl_client_escaped_cert" => return escaped(Fact::Certificate(CertificatePart::Pem)),
        // These belong to one hop, and are not among a request's headers here.
        "http_upgrade"
        | "http_connection"
        | "http_content_length"
        | "http_transfer_encoding"
        | "http_te"
        | "http_expect" => return None,
        _ => match name.split_once('_')? {
            ("http", rest) => Fact::AskedHeader(header_name(rest)?),
            ("arg", rest) => Fact::Parameter(rest.into()),
            ("cookie", rest) => Fact::Cookie(rest.into()),
            _ => return None,
        },
    };
    Some(fact.into())
}

pub(super) fn of_logs(name: &str) -> Option<Template> {
    let ending = match name {
        "status" => Ending::Status,
        "request_length" => Ending::RequestSize,
        "body_bytes_sent" | "bytes_sent" | "upstream_response_length" => Ending::BodySent,
        "request_time" => Ending::Duration,
        "upstream_addr" => Ending::Endpoint,
        "upstream_status" => Ending::BackendStatus,
        "upstream_connect_time" => Ending::BackendConnectTime,
        "upstream_header_time" => Ending::BackendHeadTime,
        "upstream_response_time" => Ending::BackendTime,
        "namespace" => Ending::Namespace,
        "ingress_name" => Ending::Name,
        "location_path" => Ending::Label(Label::Path),
        "service_name" => Ending::Label(Label::Service),
        "service_port" => Ending::Label(Label::Port),
        "proxy_upstream_name" | "proxy_host" => Ending::Label(Label::Backend),
        "proxy_alternative_upstream_name" => Ending::Label(Label::Canary),
        "time_local" => Ending::CommonLogTime,
        "time_iso8601" => Ending::IsoTime,
        "msec" => Ending::UnixTime,
        "http_authorization" | "http_proxy_authorization" | "http_cookie" => return None,
        _ => return of_requests(name),
    };
    Some(Fact::Ending(ending).into())
}
