//! The variable behind each `%COMMAND%`.

use http::HeaderName;

use super::FormatContext;
use crate::model::{CertificatePart, HeaderEdit, OutcomeField, Transform, Variable};

const DEFAULT_TIME_FORMAT: &str = "%Y-%m-%dT%H:%M:%S.%3fZ";
const PROTOCOLS: [(&str, &str); 3] = [
    ("HTTP/1.0", "HTTP/1.0"),
    ("HTTP/1.1", "HTTP/1.1"),
    ("HTTP/2.0", "HTTP/2"),
];
/// Envoy's response flag for each of the proxy's reasons that has one.
const FLAGS: [(&str, &str); 12] = [
    ("no_endpoint", "UH"),
    ("connect_failed", "UF"),
    ("connect_timeout", "UF"),
    ("backend_failed", "UC"),
    ("backend_full", "UO"),
    ("reply_timeout", "UT"),
    ("idle_timeout", "SI"),
    ("client_gone", "DC"),
    ("limited", "RL"),
    ("no_route", "NR"),
    ("bad_request", "DPE"),
    ("overloaded", "OM"),
];
const GRPC_STATUSES: [(&str, &str); 17] = [
    ("0", "OK"),
    ("1", "Canceled"),
    ("2", "Unknown"),
    ("3", "InvalidArgument"),
    ("4", "DeadlineExceeded"),
    ("5", "NotFound"),
    ("6", "AlreadyExists"),
    ("7", "PermissionDenied"),
    ("8", "ResourceExhausted"),
    ("9", "FailedPrecondition"),
    ("10", "Aborted"),
    ("11", "OutOfRange"),
    ("12", "Unimplemented"),
    ("13", "Internal"),
    ("14", "Unavailable"),
    ("15", "DataLoss"),
    ("16", "Unauthenticated"),
];

pub(super) struct Command {
    pub(super) variable: Variable,
    /// A JSON log writes the value without quotes.
    pub(super) is_number: bool,
}

pub(super) fn find(
    name: &str,
    argument: &str,
    length: Option<usize>,
    context: FormatContext,
) -> Option<Command> {
    let number = number(name, argument, context).map(Variable::Outcome);
    let is_number = number.is_some() && length.is_none();
    let variable = number
        .or_else(|| of_connection(name, argument))
        .or_else(|| of_request(name, argument, context))?;
    Some(Command {
        variable: match length {
            Some(length) => variable.derived(Transform::Truncated(length)),
            None => variable,
        },
        is_number,
    })
}

fn number(name: &str, argument: &str, context: FormatContext) -> Option<OutcomeField> {
    Some(match (name, argument) {
        ("RESPONSE_CODE", "") if context != FormatContext::ConnectionLog => OutcomeField::Status,
        ("BYTES_SENT", "") => OutcomeField::BodySent,
        ("BYTES_RECEIVED", "") => OutcomeField::BodyReceived,
        ("DURATION", "") => OutcomeField::DurationMillis,
        ("RESPONSE_DURATION", "") => OutcomeField::ResponseDelayMillis,
        ("UPSTREAM_REQUEST_ATTEMPT_COUNT", "") => OutcomeField::Attempts,
        ("GRPC_STATUS_NUMBER", "") | ("GRPC_STATUS", "NUMBER")
            if context == FormatContext::RequestLog =>
        {
            OutcomeField::GrpcStatus
        }
        _ => return None,
    })
}

fn of_connection(name: &str, argument: &str) -> Option<Variable> {
    let forwarded_or =
        |has_port, peer| Variable::ForwardedAddress { has_port }.derived(Transform::Or(peer));
    Some(match (name, argument) {
        ("START_TIME", "") => Variable::StartTime(DEFAULT_TIME_FORMAT.into()),
        ("START_TIME", format) => {
            // Envoy's `%f` always has nine digits.
            let format = format.replace("%f", "%9f").replace("%E3S", "%S.%3f");
            let sample = jiff::fmt::strtime::format(&format, jiff::Timestamp::UNIX_EPOCH).ok()?;
            (!sample.contains(char::is_control)).then(|| Variable::StartTime(format.into()))?
        }
        ("HOSTNAME", "") => Variable::MachineName,
        ("DOWNSTREAM_REMOTE_ADDRESS", "") => forwarded_or(true, Variable::PeerSocket),
        ("DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT", "") => {
            forwarded_or(false, Variable::PeerAddress)
        }
        ("DOWNSTREAM_DIRECT_REMOTE_ADDRESS", "") => Variable::PeerSocket,
        ("DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT", "") => Variable::PeerAddress,
        ("DOWNSTREAM_PEER_SUBJECT", "") => Variable::Certificate(CertificatePart::Subject),
        ("DOWNSTREAM_PEER_ISSUER", "") => Variable::Certificate(CertificatePart::Issuer),
        ("REQUESTED_SERVER_NAME", "") => Variable::ServerName,
        ("UPSTREAM_HOST" | "UPSTREAM_REMOTE_ADDRESS", "") => {
            Variable::Outcome(OutcomeField::Endpoint)
        }
        ("UPSTREAM_CLUSTER" | "UPSTREAM_CLUSTER_RAW", "") => {
            Variable::Outcome(OutcomeField::BackendName)
        }
        ("RESPONSE_FLAGS", "") => Variable::Outcome(OutcomeField::Failure)
            .derived(Transform::Mapped(&FLAGS))
            .derived(Transform::OrText("-")),
        _ => return None,
    })
}

fn of_request(name: &str, argument: &str, context: FormatContext) -> Option<Variable> {
    Some(match (name, argument) {
        _ if context == FormatContext::ConnectionLog => return None,
        ("REQ" | "REQUEST_HEADER", names) => either(names, |name| request_header(name, context))?,
        ("RESP" | "RESPONSE_HEADER", names) => {
            either(names, |name| response_header(name, context))?
        }
        ("PROTOCOL", "") => Variable::Protocol.derived(Transform::Mapped(&PROTOCOLS)),
        ("STREAM_ID", "") => Variable::Header(HeaderName::from_static("x-request-id")),
        ("GRPC_STATUS", "" | "CAMEL_STRING") if context == FormatContext::RequestLog => {
            Variable::Outcome(OutcomeField::GrpcStatus).derived(Transform::Mapped(&GRPC_STATUSES))
        }
        ("RESPONSE_CODE_DETAILS", "") if context == FormatContext::RequestLog => {
            Variable::Outcome(OutcomeField::Failure)
        }
        _ => return None,
    })
}

/// `A?B` means the header B if there is no A.
fn either(names: &str, header: impl Fn(&str) -> Option<Variable>) -> Option<Variable> {
    let names = names.to_ascii_lowercase();
    match names.split_once('?') {
        Some((first, second)) => Some(header(first)?.derived(Transform::Or(header(second)?))),
        None => header(&names),
    }
}

fn request_header(name: &str, context: FormatContext) -> Option<Variable> {
    Some(match name {
        ":method" => Variable::Method,
        ":authority" | "host" => Variable::Host,
        ":scheme" => Variable::Scheme,
        // Envoy rewrites the path after it has added the request's headers.
        ":path" if context == FormatContext::RequestHeader => Variable::OriginalTarget,
        ":path" => Variable::Target,
        _ => Variable::Header(HeaderEdit::field(name, "")?.0),
    })
}

/// The proxy does not keep a response's headers until it writes the log.
fn response_header(name: &str, context: FormatContext) -> Option<Variable> {
    match name {
        "x-envoy-upstream-service-time" => {
            Some(Variable::Outcome(OutcomeField::ResponseDelayMillis))
        }
        _ if context != FormatContext::ResponseHeader => None,
        _ => Some(Variable::ResponseHeader(HeaderEdit::field(name, "")?.0)),
    }
}
