//! Describes a filter. Header values are left out, because `explain` shows the resulting headers.

use super::words::{answering, service};
use crate::model::{
    AffinitySource, Auth, Authentication, BodyFilter, Branch, Coding, Filter, HeaderEdit,
    IssueWhen, LimitKind, PathEdit, Policy, Rewrite, Segment, Selection, SplitPreference, Template,
    Test, Value, Variable,
};
use crate::model::{KeyedRateLimit, RateLimitKey};
use crate::redact::{self, HIDDEN, is_secret_name};

/// `None` for a filter that changes neither the request nor the response.
pub(crate) fn describe(filter: &Filter) -> Option<String> {
    Some(match filter {
        Filter::RedirectToHttps(status) => {
            format!("redirect plain HTTP to HTTPS with {}", status.as_str())
        }
        Filter::Deny => "deny".into(),
        Filter::Close => "close the connection".into(),
        Filter::MatchAgain(_) => "match again".into(),
        Filter::AllowUpgrades(allowed) if allowed.is_empty() => "deny upgrades".into(),
        Filter::AllowUpgrades(allowed) => {
            format!("deny upgrades other than {}", allowed.join(", "))
        }
        Filter::InternalOnly(_) => "answer 404 unless the request was redirected internally".into(),
        Filter::IgnoreBackendRedirects => "ignore X-Accel-Redirect".into(),
        Filter::PassResponseHeader(name) => format!("pass on header {name} of the response"),
        Filter::DetectLoops => "stop loops".into(),
        Filter::RequestHeader(HeaderEdit::Set(_, Value::ClientIdentity)) => {
            "pass on the client's certificate".into()
        }
        Filter::RequestHeader(edit) => format!("{} of the request", header_edit(edit)),
        Filter::ResponseHeader(one) => format!("{} of the response", header_edit(&one.edit)),
        Filter::ResponseHeaders(all) | Filter::LateResponseHeaders(all) => {
            let edits = Vec::from_iter(all.iter().map(|one| header_edit(&one.edit)));
            format!("{} of the response", edits.join(", "))
        }
        Filter::Rewrite(Rewrite::Host(_)) => "set the host".into(),
        Filter::Rewrite(Rewrite::Path(PathEdit::Whole(path))) => {
            format!("replace the path by {}", redact::url(path))
        }
        Filter::Rewrite(Rewrite::Path(PathEdit::Start(_, start))) => {
            format!("replace the prefix by {:?}", redact::url(start))
        }
        Filter::Rewrite(Rewrite::Path(PathEdit::Regex(pattern, new))) => {
            format!("replace {pattern:?} in the path by {:?}", redact::url(new))
        }
        Filter::Rewrite(Rewrite::Target(target)) => format!("rewrite to {}", url(target)),
        Filter::Select(Selection::Host(host)) => format!("match again as host {host}"),
        _ if let Some(members) = filter.members() => {
            Vec::from_iter(members.iter().filter_map(describe)).join("; ")
        }
        Filter::When(branch) => return branching(branch),
        // Such variables are internal, because users cannot choose a name that starts with "-".
        Filter::SetVariable(name, _) if name.starts_with('-') => return None,
        Filter::SetVariable(name, _) => format!("set the variable {name}"),
        Filter::Respond(answer) => format!("answer {}", answering(answer)),
        Filter::IpAccess(_) => "check the client's address".into(),
        Filter::Authenticate(auth) => authentication(auth),
        Filter::Policy(one) => policy(one),
        Filter::Identify(methods) => identification(methods),
        Filter::IdentifyPeer => "take the identity from the client's certificate".into(),
        Filter::OidcEndpoints(oidc) => {
            format!("answer for sign-in at {}", oidc.provider.url)
        }
        Filter::SkipIdentify(_) => "remove the credentials of a policy that does not apply".into(),
        Filter::ExtAuthz(call) => format!("ask the auth server {}", service(&call.backend)),
        Filter::SkipExtAuthz(_) => "remove the headers of an auth server that is not asked".into(),
        Filter::Authorize(all) => match all.rules.len() {
            1 => "check 1 authorization rule".into(),
            count => format!("check {count} authorization rules"),
        },
        Filter::Require(_) => "check the authorization rules".into(),
        Filter::VerifyTokens(_) => "check the tokens that the request needs".into(),
        Filter::RateLimit(limit) => match limit.kind {
            LimitKind::Rate { interval, burst } => {
                format!("limit each client to a request in {interval:?}, with bursts of {burst}")
            }
            LimitKind::InFlight(most) => format!("limit each client to {most} requests at once"),
        },
        Filter::KeyedRateLimits(all) => Vec::from_iter(all.iter().map(rate_limit)).join("; "),
        Filter::VerifyClientCertificate(_) => "check the client's certificate".into(),
        Filter::Body(BodyFilter::LimitRequest(most)) => format!("limit the body to {most} bytes"),
        Filter::Body(BodyFilter::BufferRequest) => "buffer a body of unknown length".into(),
        Filter::Body(BodyFilter::ReadRequest(most)) => format!("read a body of up to {most} bytes"),
        Filter::Body(BodyFilter::ReadRequestStart(length)) => {
            format!("read the first {length} bytes of the body")
        }
        Filter::Body(BodyFilter::GrpcWeb) => "turn gRPC-Web into gRPC".into(),
        Filter::Body(BodyFilter::Compress(compression)) => match compression.coding {
            Coding::Gzip => "compress the response with gzip".into(),
            Coding::Brotli => "compress the response with brotli".into(),
            Coding::Zstd => "compress the response with zstd".into(),
        },
        Filter::Body(BodyFilter::LimitBandwidth(pace)) => {
            format!(
                "send the response at {} bytes a second",
                pace.bytes_per_second
            )
        }
        Filter::Body(BodyFilter::ErrorPages(pages)) => {
            let fallback = pages.fallback.as_ref().map(|(backend, _)| backend);
            match pages.backends.first().or(fallback) {
                Some(backend) => format!("take error pages from {}", service(backend)),
                None => format!("replace errors by {}", pages.otherwise?.as_str()),
            }
        }
        Filter::Label(_) | Filter::ReserveOidc => return None,
        Filter::Delegate(delegation) => format!("hand it to {}", delegation.origin),
        Filter::Measure(one) => format!("count it towards the rollout of {}", one.revision),
        Filter::LimitDuration(_) => "limit its duration".into(),
        Filter::SkipAccessLog => "leave it out of the access log".into(),
        Filter::SendProxyProtocol => "send a PROXY header".into(),
        Filter::Cors(_) => "answer for CORS".into(),
        Filter::Select(Selection::Affinity(affinity)) => match &affinity.source {
            AffinitySource::Cookie { name, .. } if affinity.issue_when == IssueWhen::Never => {
                format!("follow the cookie {name} that another rule sets")
            }
            AffinitySource::Cookie { name, .. } => format!("keep sessions by cookie {name}"),
            AffinitySource::Header(name) => format!("keep sessions by header {name}"),
        },
        Filter::Select(Selection::Hash(key, _)) => {
            format!("choose the endpoint by a hash of {}", template(key))
        }
        Filter::Select(Selection::Backend(
            SplitPreference::Prefer(share) | SplitPreference::Require(share),
        )) => {
            format!("use backend {} of the split", u16::from(*share) + 1)
        }
        Filter::Select(Selection::Backend(SplitPreference::SkipEmpty)) => {
            "skip a backend of the split that has no endpoints".into()
        }
        Filter::Select(Selection::Backend(SplitPreference::NeedFirst)) => {
            "use backend 1 of the split if either backend has no endpoints".into()
        }
        Filter::Select(Selection::FirstBackendIfDenied(_)) => {
            "use backend 1 of the split unless the client's address is allowed".into()
        }
        Filter::Mirror(mirror) => {
            let (copied, of) = mirror.fraction;
            format!(
                "copy {copied} in {of} requests to {}",
                service(&mirror.backend)
            )
        }
    })
}

fn rate_limit(limit: &KeyedRateLimit) -> String {
    let key = match &limit.key {
        RateLimitKey::ClientAddress => "client".to_owned(),
        RateLimitKey::Identity => "identity".to_owned(),
        RateLimitKey::Route => "route".to_owned(),
        RateLimitKey::Constant => "replica".to_owned(),
        RateLimitKey::Header(name) => format!("value of {name}"),
    };
    let scope = match limit.is_global {
        true => "across all replicas",
        false => "on each replica",
    };
    let (requests, per, burst) = (limit.requests, limit.per, limit.bucket.size);
    format!("limit each {key} to {requests} requests in {per:?} {scope}, with bursts of {burst}")
}

fn header_edit(edit: &HeaderEdit) -> String {
    match edit {
        HeaderEdit::Set(name, Value::Template(text)) if text.segments().is_empty() => {
            format!("remove header {name}")
        }
        HeaderEdit::Set(name, _) => format!("set header {name}"),
        HeaderEdit::Append(name, _) => format!("add to header {name}"),
        HeaderEdit::SetIfAbsent(name, _) => format!("give a default to header {name}"),
        HeaderEdit::Remove(name) => format!("remove header {name}"),
        HeaderEdit::Substitute(name, ..) => format!("edit header {name}"),
    }
}

fn policy(policy: &Policy) -> String {
    let filters = Vec::from_iter(policy.filters.iter().filter_map(describe));
    match filters.is_empty() {
        true => format!(
            "{}: switch off a less specific policy's setting",
            policy.name
        ),
        false => format!("{}: {}", policy.name, filters.join("; ")),
    }
}

fn identification(methods: &Authentication) -> String {
    let ways = [
        methods.jwt.as_ref().map(|all| {
            let issuers = Vec::from_iter(
                all.iter()
                    .map(|one| redact::url(&one.issuer.escape_debug().to_string())),
            );
            format!("a token from {}", issuers.join(" or "))
        }),
        (methods.oidc.as_ref()).map(|oidc| format!("sign-in at {}", oidc.provider.url)),
        (methods.api_keys.as_ref()).map(|keys| format!("an API key in {}", keys.header)),
        methods.passwords.as_ref().map(|_| "password".to_owned()),
        (methods.client_certificates.as_ref()).map(|_| "client certificate".to_owned()),
    ];
    let ways = Vec::from_iter(ways.into_iter().flatten());
    format!("authenticate by {}", ways.join(" or "))
}

fn authentication(auth: &Auth) -> String {
    let ways = [
        auth.satisfy_any
            .as_ref()
            .map(|_| "the client's address".to_owned()),
        auth.passwords.as_ref().map(|_| "password".to_owned()),
        (auth.call.as_ref()).map(|call| format!("asking {}", service(&call.destination.backend))),
    ];
    let ways = Vec::from_iter(ways.into_iter().flatten());
    format!(
        "authenticate by {}",
        ways.join(if auth.satisfy_any.is_some() {
            " or "
        } else {
            " and "
        })
    )
}

fn branching(branch: &Branch) -> Option<String> {
    let subject = template(&branch.subject);
    let shown = |text: &str| match is_secret_name(&subject) && !["always", "never"].contains(&text)
    {
        true => HIDDEN.to_owned(),
        // The text may be a part of a query, such as `token=...`.
        false if redact::url(&format!("/?{text}")).contains(HIDDEN) => HIDDEN.to_owned(),
        false => format!("{:?}", redact::value("", text.as_bytes())),
    };
    let test = match &branch.test {
        Test::Is(other) => format!("is {}", shown(&template(other))),
        Test::Matches(search) => format!("matches {}", shown(search.as_str())),
        Test::Holds(_) => "the request matches".to_owned(),
        Test::IsSet => "is set".to_owned(),
    };
    let then = Vec::from_iter(branch.then.iter().filter_map(describe));
    let word = if branch.is_negated { "unless" } else { "if" };
    (!then.is_empty()).then(|| format!("{word} {subject} {test}: {}", then.join("; ")))
}

pub(super) fn url(target: &Template) -> String {
    redact::url(&template(target))
}

/// Variables are shown in capitals.
fn template(template: &Template) -> String {
    let word = |segment: &Segment| match segment {
        Segment::Text(text) => text.escape_debug().to_string(),
        Segment::Variable(variable, _) => match variable {
            Variable::Scheme | Variable::ConnectionScheme => "SCHEME".into(),
            Variable::Method => "METHOD".into(),
            Variable::PeerAddress | Variable::ClientAddress => "CLIENT".into(),
            Variable::Host | Variable::OriginalHost | Variable::OriginalHostName => "HOST".into(),
            Variable::Target
            | Variable::OriginalTarget
            | Variable::OriginalTargetWithoutFinalSlash
            | Variable::Path
            | Variable::DecodedPath => "/PATH".into(),
            Variable::ForwardedHostName => "HOST".into(),
            Variable::Query(_) => "?QUERY".into(),
            Variable::Group(index) => format!("${index}"),
            Variable::Header(name) | Variable::OriginalHeader(name) => format!("HEADER({name})"),
            Variable::Cookie(name) => format!("COOKIE({name})"),
            Variable::Parameter(name) => format!("PARAMETER({name})"),
            Variable::Custom(name) => format!("VARIABLE({name})"),
            Variable::MediaType => "TYPE(/PATH)".into(),
            Variable::IsMatchedAgain => "INTERNAL".into(),
            Variable::Certificate(_) => "CERTIFICATE".into(),
            _ => "VALUE".into(),
        },
    };
    template.segments().iter().map(word).collect()
}
