//! What a rule does to a request before it is forwarded, and to its reply.

use std::rc::Rc;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::affinity::Session;
use super::connection::Client;
use super::cors;
use super::failure::Failure;
use super::identity::X_FORWARDED_CLIENT_CERT;
use super::mirror::Copy;
use super::record::{Record, Traces};
use super::routes::LocalRoute;
use crate::model::{Fact, Filter, Name};
use crate::wire::RequestHead;

/// RFC 8586.
static CDN_LOOP: HeaderName = HeaderName::from_static("cdn-loop");
/// A request may rightly pass a few of our installs, which all have the same name.
const MAX_PASSES: usize = 4;

pub(super) enum Next {
    /// To the rule's action.
    Proceed,
    RedirectToHttps(StatusCode),
    /// With no body.
    Answer(StatusCode),
}

#[inline]
pub(super) fn apply(
    route: &Rc<LocalRoute>,
    client: &Client,
    head: &mut RequestHead,
    record: &mut Record,
) -> Result<Next, Failure> {
    match route.filters() {
        [] => Ok(Next::Proceed),
        _ => apply_each(route, client, head, record),
    }
}

fn apply_each(
    route: &Rc<LocalRoute>,
    client: &Client,
    head: &mut RequestHead,
    record: &mut Record,
) -> Result<Next, Failure> {
    let mut mirrors = route.mirrors().iter();
    for filter in route.filters() {
        match filter {
            Filter::RedirectToHttps(_) if record.sender.used_tls => {}
            Filter::RedirectToHttps(status) => return Ok(Next::RedirectToHttps(*status)),
            Filter::Deny => return Err(Failure::Forbidden("no rule allows it")),
            Filter::OnlyUpgrades(allowed) => check_upgrade(head, allowed)?,
            Filter::StopLoops => mark_pass(head)?,
            Filter::Request(edit) => edit.apply(&mut head.headers),
            Filter::Reply(_) => {
                let replying = &mut record.traces().replying;
                if replying.last().is_none_or(|last| !Rc::ptr_eq(last, route)) {
                    replying.push(route.clone());
                }
            }
            Filter::Tell(name, fact) => tell(name, *fact, client, head),
            Filter::SetHost(host) => {
                let (asked_for, traces) = (head.host.replace(host.clone()), record.traces());
                traces.host = traces.host.take().or(asked_for);
            }
            Filter::SetPath(edit) => {
                let old = head.path().to_owned();
                head.target.replace_range(..old.len(), &edit.apply(&old));
                record.traces().path.get_or_insert(old);
            }
            Filter::Cors(cors) => {
                record
                    .traces()
                    .reply_edits
                    .extend(cors::reply_edits(cors, head));
                if cors::is_preflight(head) {
                    return Ok(Next::Answer(StatusCode::OK));
                }
            }
            Filter::Stick(affinity) => {
                record.traces().session = Some(Session::read(affinity, &head.headers));
            }
            Filter::Mirror(mirror) => {
                let (copied, of) = mirror.fraction;
                let is_copied = head.upgrade.is_none() && fastrand::u32(..of.max(1)) < copied;
                if let Some(target) = mirrors.next().filter(|_| is_copied) {
                    let copy = Copy::new(client.worker.routes.get(target), head);
                    match head.has_body {
                        true => record.traces().copies.push(copy),
                        false => copy.send(client, &[]),
                    }
                }
            }
            Filter::PassClientIdentity => match &client.identity {
                Some(identity) => drop(
                    head.headers
                        .insert(&X_FORWARDED_CLIENT_CERT, (**identity).clone()),
                ),
                None => drop(head.headers.remove(&X_FORWARDED_CLIENT_CERT)),
            },
        }
    }
    Ok(Next::Proceed)
}

/// The last route's filters come first.
#[inline]
pub(super) fn apply_to_reply(record: &Record, headers: &mut HeaderMap) {
    if let Some(traces) = &record.traces {
        edit_reply(traces, record, headers);
    }
}

fn edit_reply(traces: &Traces, record: &Record, headers: &mut HeaderMap) {
    for filter in traces
        .replying
        .iter()
        .rev()
        .flat_map(|route| route.filters())
    {
        if let Filter::Reply(edit) = filter {
            edit.apply(headers);
        }
    }
    let renewal = (traces.session.as_ref().zip(record.endpoint.as_ref()))
        .and_then(|(session, endpoint)| session.renewal(endpoint, record.sender.used_tls));
    for edit in traces.reply_edits.iter().chain(&renewal) {
        edit.apply(headers);
    }
}

fn check_upgrade(head: &RequestHead, allowed: &[Name]) -> Result<(), Failure> {
    let Some(asked) = &head.upgrade else {
        return Ok(());
    };
    match allowed
        .iter()
        .any(|name| name.as_bytes().eq_ignore_ascii_case(asked.as_bytes()))
    {
        true => Ok(()),
        false => Err(Failure::Forbidden("this upgrade is not switched on")),
    }
}

fn tell(name: &HeaderName, fact: Fact, client: &Client, head: &mut RequestHead) {
    let value = match fact {
        Fact::PeerAddress => Some(client.address.clone()),
        Fact::Host => head.host.clone(),
        Fact::Target => HeaderValue::from_bytes(head.target.as_bytes()).ok(),
    };
    match value {
        Some(value) => drop(head.headers.try_insert(name, value)),
        None => drop(head.headers.remove(name)),
    }
}

fn mark_pass(head: &mut RequestHead) -> Result<(), Failure> {
    let mark = HeaderValue::from_static("gunwale");
    let passes = (head.headers.get_all(&CDN_LOOP).iter())
        .flat_map(|line| line.as_bytes().split(|&byte| byte == b','))
        .filter(|member| member.trim_ascii() == mark.as_bytes());
    if passes.count() >= MAX_PASSES {
        return Err(Failure::Loop);
    }
    head.headers.append(&CDN_LOOP, mark);
    Ok(())
}
