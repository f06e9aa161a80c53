//! Decides whether a request passes a rule's passwords and its auth server.

pub(crate) mod basic;
pub(crate) mod digest;
pub(crate) mod external;

use http::StatusCode;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};

use super::{Decision, FilterContext, Wait, headers};
use crate::model::{ApplyWhen, Auth, BasicAuth, HeaderEdit, Value};
use crate::proxy::error::failure::Failure;
use crate::wire::RequestHead;

/// The headers that only the auth server may set are removed at once.
pub(crate) fn start<'a>(auth: &'a Auth, scope: &'a mut FilterContext<'_>) -> Wait<'a> {
    for name in auth.call.iter().flat_map(|call| &call.copied) {
        headers::remove_every_spelling(name, &mut scope.head.headers);
    }
    let decision = Box::pin(async move {
        let result = authenticate(auth, scope).await;
        remove_password(auth, scope.head);
        match (result, &auth.sign_in) {
            (Ok(()), _) => {
                // A check that failed before another one passed has left its challenge.
                let is_challenge = |edit: &HeaderEdit| matches!(edit, HeaderEdit::Append(name, _) if name == WWW_AUTHENTICATE);
                (scope.state().response_edits).retain(|one| !is_challenge(&one.edit));
                Ok(Decision::Continue)
            }
            (Err(Failure::Unauthorized), Some(url)) => {
                scope.redirect(StatusCode::FOUND, scope.variables().url(url)?)
            }
            (Err(failure), _) => Err(failure),
        }
    });
    Wait {
        decision,
        on_timeout: Failure::AuthTimeout,
    }
}

pub(crate) fn remove_password(auth: &Auth, head: &mut RequestHead) {
    let is_copied = (auth.call.as_ref()).is_some_and(|call| call.copied.contains(&AUTHORIZATION));
    if auth.passwords.is_some() && !is_copied {
        head.headers.remove(AUTHORIZATION);
    }
}

async fn authenticate(auth: &Auth, scope: &mut FilterContext<'_>) -> Result<(), Failure> {
    let (is_one_enough, address) = (
        auth.or_address.is_some(),
        scope.context.address(scope.client),
    );
    if (auth.or_address.as_ref()).is_some_and(|list| list.decision(address) == Some(true)) {
        return Ok(());
    }
    let mut result = Err(Failure::Forbidden("no check lets it in"));
    if let Some(passwords) = &auth.passwords {
        result = check_password(passwords, scope).await;
        if result.is_ok() == is_one_enough {
            return result;
        }
    }
    let Some(call) = &auth.call else {
        return result;
    };
    let server = (scope.subrequest_route(&call.destination.backend)).ok_or(Failure::RuleRefused)?;
    match external::check(call, &server, scope).await {
        // A password could still admit the request, so the client gets a challenge.
        Err(Failure::Forbidden(_)) if result == Err(Failure::Unauthorized) => result,
        other => other,
    }
}

async fn check_password(
    passwords: &BasicAuth,
    scope: &mut FilterContext<'_>,
) -> Result<(), Failure> {
    let address = scope.context.address(scope.client);
    let checked = match passwords.uses_digest {
        true => digest::check(passwords, address, scope.head, scope.context),
        false => basic::check(passwords, &scope.resources.hasher, scope.head).await?,
    };
    match checked {
        Ok(user) => scope.state().user = Some(user),
        Err(challenge) => {
            let edit = (challenge.try_into())
                .map(|value| HeaderEdit::Append(WWW_AUTHENTICATE, Value::Literal(value)));
            (scope.state().response_edits).extend(edit.map(|edit| edit.when(ApplyWhen::Always)));
            return Err(Failure::Unauthorized);
        }
    }
    Ok(())
}
