//! A filter in words. Header values are left out: `explain` shows what they come to.

use super::words::{answering, service};
use crate::discretion::{self, HIDDEN, is_secret_name};
use crate::model::{
    Auth, Branch, Carrier, Coding, Fact, Filter, HeaderEdit, Measure, PathEdit, Piece, Steer,
    Template, Test,
};

/// `None` for those that change nothing of a request or its reply.
pub(super) fn describe(filter: &Filter) -> Option<String> {
    Some(match filter {
        Filter::RedirectToHttps(status) => {
            format!("redirect plain HTTP to HTTPS with {}", status.as_str())
        }
        Filter::Deny => "deny".into(),
        Filter::OnlyUpgrades(allowed) if allowed.is_empty() => "deny upgrades".into(),
        Filter::OnlyUpgrades(allowed) => format!("deny upgrades other than {}", allowed.join(", ")),
        Filter::StopLoops => "stop loops".into(),
        Filter::Request(edit) => format!("{} of the request", header_edit(edit)),
        Filter::Reply(edit) => format!("{} of the reply", header_edit(edit)),
        Filter::Amend(amendment) => format!("edit header {} of the reply", amendment.name),
        Filter::Tell(name, _) => format!("set header {name} of the request"),
        Filter::SetHost(_) | Filter::TellHost(_) => "set the host".into(),
        Filter::SetPath(PathEdit::Whole(path)) => {
            format!("replace the path by {}", discretion::url(path))
        }
        Filter::SetPath(PathEdit::Start(_, start)) => {
            format!("replace the prefix by {:?}", discretion::url(start))
        }
        Filter::SetPath(PathEdit::Regex(pattern, new)) => {
            format!(
                "replace {pattern:?} in the path by {:?}",
                discretion::url(new)
            )
        }
        Filter::SetTarget(target) => format!("rewrite to {}", url(target)),
        Filter::MatchAs(host) => format!("match again as host {host}"),
        Filter::When(branch) => return branching(branch),
        // No user can give one such a name.
        Filter::Let(name, _) if name.starts_with('-') => return None,
        Filter::Let(name, _) => format!("set the variable {name}"),
        Filter::Answer(answer) => format!("answer {}", answering(answer)),
        Filter::Screen(_) => "check the client's address".into(),
        Filter::Authenticate(auth) => authentication(auth),
        Filter::Limit(limit) => match limit.measure {
            Measure::Rate { interval, burst } => {
                format!("limit each client to a request in {interval:?}, with bursts of {burst}")
            }
            Measure::InFlight(most) => format!("limit each client to {most} requests at once"),
        },
        Filter::CheckClient(_) => "check the client's certificate".into(),
        Filter::LimitBody(most) => format!("limit the body to {most} bytes"),
        Filter::GatherBody => "buffer a small body".into(),
        Filter::Compress(compression) => match compression.coding {
            Coding::Gzip => "compress the reply with gzip".into(),
            Coding::Brotli => "compress the reply with brotli".into(),
        },
        Filter::Pace(pace) => format!("send the reply at {} bytes a second", pace.bytes_per_second),
        Filter::ErrorPages(pages) => format!("take error pages from {}", service(&pages.backend)),
        Filter::Label(_) => return None,
        Filter::Unlogged => "leave it out of the access log".into(),
        Filter::AnnounceClient => "send a PROXY header".into(),
        Filter::PassClientIdentity => "pass on the client's certificate".into(),
        Filter::Cors(_) => "answer for CORS".into(),
        Filter::Stick(affinity) => match &affinity.carrier {
            Carrier::Cookie { name, .. } => format!("keep sessions by cookie {name}"),
            Carrier::Header(name) => format!("keep sessions by header {name}"),
        },
        Filter::Hash(key, _) => format!("choose the endpoint by a hash of {}", template(key)),
        Filter::Steer(Steer::Prefer(share) | Steer::Insist(share)) => {
            format!("take share {} of the split", u16::from(*share) + 1)
        }
        Filter::Steer(Steer::AwayFromEmpty) => "avoid a share that has no endpoints".into(),
        Filter::Mirror(mirror) => {
            let (copied, of) = mirror.fraction;
            format!(
                "copy {copied} in {of} requests to {}",
                service(&mirror.backend)
            )
        }
    })
}

fn header_edit(edit: &HeaderEdit) -> String {
    match edit {
        HeaderEdit::Set(name, _) => format!("set header {name}"),
        HeaderEdit::Append(name, _) => format!("add to header {name}"),
        HeaderEdit::SetIfAbsent(name, _) => format!("give a default to header {name}"),
        HeaderEdit::Remove(name) | HeaderEdit::RemoveAlike(name) => format!("remove header {name}"),
    }
}

fn authentication(auth: &Auth) -> String {
    let ways = [
        auth.or_address
            .as_ref()
            .map(|_| "the client's address".to_owned()),
        auth.passwords.as_ref().map(|_| "password".to_owned()),
        (auth.call.as_ref()).map(|call| format!("asking {}", service(&call.destination.backend))),
    ];
    let ways = Vec::from_iter(ways.into_iter().flatten());
    format!(
        "authenticate by {}",
        ways.join(if auth.or_address.is_some() {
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
        false => format!("{:?}", discretion::value("", text.as_bytes())),
    };
    let test = match &branch.test {
        Test::Is(other) => format!("is {}", shown(&template(other))),
        Test::Matches(search) => format!("matches {}", shown(search.as_str())),
        Test::IsSet => "is set".to_owned(),
    };
    let then = Vec::from_iter(branch.then.iter().filter_map(describe));
    let word = if branch.is_negated { "unless" } else { "if" };
    (!then.is_empty()).then(|| format!("{word} {subject} {test}: {}", then.join("; ")))
}

pub(super) fn url(target: &Template) -> String {
    discretion::url(&template(target))
}

/// Gaps are in capitals.
fn template(template: &Template) -> String {
    let word = |piece: &Piece| match piece {
        Piece::Text(text) => text.escape_debug().to_string(),
        Piece::Fact(fact, _) => match fact {
            Fact::Scheme => "SCHEME".into(),
            Fact::Method => "METHOD".into(),
            Fact::PeerAddress | Fact::ClientAddress => "CLIENT".into(),
            Fact::Host | Fact::AskedHost | Fact::AskedHostName => "HOST".into(),
            Fact::Target
            | Fact::AskedTarget
            | Fact::AskedTargetWithoutFinalSlash
            | Fact::Path
            | Fact::DecodedPath => "/PATH".into(),
            Fact::Query(_) => "?QUERY".into(),
            Fact::Group(index) => format!("${index}"),
            Fact::Header(name) | Fact::AskedHeader(name) => format!("HEADER({name})"),
            Fact::Cookie(name) => format!("COOKIE({name})"),
            Fact::Parameter(name) => format!("PARAMETER({name})"),
            Fact::Variable(name) => format!("VARIABLE({name})"),
            Fact::Certificate(_) => "CERTIFICATE".into(),
            _ => "VALUE".into(),
        },
    };
    template.pieces().iter().map(word).collect()
}
