//! A rule's timeouts, retries and session persistence.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, StatusCode};

use crate::api::gateway::{Session, Settings};
use crate::api::{Finding, Meta};
use crate::model::{
    Affinity, AffinitySource, Failover, Filter, ForwardOptions, HeaderEdit, IssueWhen, Retry,
    RetryMethods, Selection,
};
use crate::translate::core::stable_hash;
use crate::translate::gateway::resolver::{invalid_value, unsupported};
use crate::translate::policy::affinity::{affinity_salt, is_cookie_attribute};
use crate::translate::policy::timeouts::{self, DEFAULT_BACKOFF, MAX_TIMEOUT};

const MAX_RETRIES: u8 = 100;

pub(super) fn forward_options(settings: &Settings) -> Result<Option<Arc<ForwardOptions>>, Finding> {
    let retry = settings.retry.as_ref().map(|retry| {
        let invalid = || {
            unsupported(
                "retry.codes has a status that is no error",
                "use 400 to 599",
            )
        };
        let status = |&code: &u16| match StatusCode::from_u16(code) {
            Ok(status) if (400..600).contains(&code) => Ok(status),
            _ => Err(invalid()),
        };
        Ok::<_, Finding>(Arc::new(Retry {
            statuses: retry.codes.iter().map(status).collect::<Result<_, _>>()?,
            backoff: retry.backoff.unwrap_or(DEFAULT_BACKOFF).min(MAX_TIMEOUT),
            after_errors: true,
            after_timeouts: true,
            after_invalid_responses: false,
            only_before_sending: false,
            grpc_statuses: Vec::new(),
            methods: RetryMethods::All,
            repeats_stale_attempt: false,
            within: None,
        }))
    });
    let forward_options = ForwardOptions {
        retries: (settings.retry.as_ref())
            .map(|retry| retry.attempts.unwrap_or(1).min(MAX_RETRIES.into()) as u8),
        retry: retry.transpose()?,
        ..timeouts::deadlines(settings.request_timeout, settings.backend_timeout)
    };
    Ok(timeouts::for_rule(forward_options))
}

pub(super) fn affinity(session: &Session, route: &Meta, rule: usize) -> Result<Filter, Finding> {
    let name = session.name.clone().unwrap_or_else(|| {
        let hash = stable_hash(&format!("{} {rule}", route.key)) as u32;
        format!("gunwale-{hash:08x}").into()
    });
    // A cookie's name has the same syntax.
    let header = HeaderName::try_from(&*name)
        .ok()
        .filter(|_| !session.is_in_header || HeaderEdit::field(&name, "").is_some());
    let fix = "use letters, digits and \"-\"";
    let header = header.ok_or_else(|| invalid_value(&name, "cannot name a session", fix))?;
    let source = match session.is_in_header {
        true => AffinitySource::Header(header),
        false => AffinitySource::Cookie {
            name,
            attributes: cookie_attributes(session)?.into(),
            expires_after: None,
            follows_forwarded_scheme: true,
        },
    };
    let limit = |time: Option<Duration>| time.filter(|time| !time.is_zero());
    Ok(Filter::Select(Selection::Affinity(Arc::new(Affinity {
        source,
        salt: affinity_salt(&route.key, route.uid.as_deref()),
        lifetime: limit(session.absolute_timeout),
        idle_timeout: limit(session.idle_timeout),
        failover: Failover::WhenEjected,
        issue_when: IssueWhen::FromBackend,
        key_tokens: None,
    }))))
}

fn cookie_attributes(session: &Session) -> Result<String, Finding> {
    let path = session.path.as_deref().unwrap_or("/");
    if !path.starts_with('/') || !is_cookie_attribute(path) {
        let fix = "start it with a slash, and use no space or semicolon";
        return Err(invalid_value(path, "cannot be a cookie's path", fix));
    }
    let age = match (session.is_permanent, session.absolute_timeout) {
        (false, _) => String::new(),
        (true, Some(time)) => format!("; Max-Age={}", time.as_secs()),
        (true, None) => {
            return Err(unsupported(
                "a Permanent cookie needs an absoluteTimeout",
                "add one",
            ));
        }
    };
    Ok(format!("; Path={path}{age}; HttpOnly"))
}
