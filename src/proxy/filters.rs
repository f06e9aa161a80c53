//! What a rule does to a request before it is forwarded.

use http::{HeaderName, HeaderValue, StatusCode};

use super::failure::Failure;
use super::record::Record;
use crate::model::Filter;
use crate::wire::RequestHead;

/// RFC 8586. Unlike `Via`, it is not meant to be removed, and changes no server's behaviour.
static CDN_LOOP: HeaderName = HeaderName::from_static("cdn-loop");
/// A request may well pass a few installs on its way.
const MAX_PASSES: usize = 4;

pub(super) enum Next {
    Forward,
    RedirectToHttps(StatusCode),
}

pub(super) fn apply(
    filters: &[Filter],
    head: &mut RequestHead,
    record: &mut Record,
) -> Result<Next, Failure> {
    for filter in filters {
        match filter {
            Filter::RedirectToHttps(_) if record.sender.used_tls => {}
            Filter::RedirectToHttps(status) => return Ok(Next::RedirectToHttps(*status)),
            Filter::SetHeader(name, value) => drop(head.headers.insert(name, value.clone())),
            Filter::SetHost(host) => {
                let asked_for = head.host.replace(host.clone());
                record.original_host = record.original_host.take().or(asked_for.map(Box::new));
            }
            Filter::StopLoops => mark_pass(head)?,
        }
    }
    Ok(Next::Forward)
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
