//! Whether a request gets past a rule's passwords and its auth server.

use http::StatusCode;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};

use super::connection::DownstreamConnection;
use super::context::RequestContext;
use super::failure::Failure;
use super::filters::{self, Next};
use super::routes::LocalRoute;
use super::{digest, external_auth, passwords};
use crate::model::{ApplyWhen, Auth, BasicAuth, Filter, HeaderEdit};
use crate::wire::RequestHead;

/// Gives the verdict of the filter at which the request is paused.
pub(super) async fn check(
    client: &DownstreamConnection,
    head: &mut RequestHead,
    context: &mut RequestContext,
) -> Result<Next, Failure> {
    let (route, index) = (
        context.route.clone().ok_or(Failure::RuleRefused)?,
        context.filter_state().paused_at,
    );
    let Some(Filter::Authenticate(auth)) = route.filters().get(index) else {
        return Err(Failure::RuleRefused);
    };
    remove_claims(auth, head);
    let decision = authenticate(auth, (&route, index), client, head, context).await;
    remove_password(auth, head);
    match (decision, &auth.sign_in) {
        (Ok(()), _) => {
            // A check that failed on the way has left its challenge.
            let is_challenge = |edit: &HeaderEdit| matches!(edit, HeaderEdit::Append(name, _) if name == WWW_AUTHENTICATE);
            context
                .filter_state()
                .response_edits
                .retain(|(edit, _)| !is_challenge(edit));
            Ok(Next::Proceed)
        }
        (Err(Failure::Unauthorized), Some(url)) => {
            filters::redirect(StatusCode::FOUND, Some(url), client, head, context)
        }
        (Err(failure), _) => Err(failure),
    }
}

/// What only the auth server may say.
pub(super) fn remove_claims(auth: &Auth, head: &mut RequestHead) {
    for name in auth.call.iter().flat_map(|call| &call.copied) {
        HeaderEdit::RemoveAlike(name.clone()).apply(&mut head.headers);
    }
}

pub(super) fn remove_password(auth: &Auth, head: &mut RequestHead) {
    let is_copied = auth
        .call
        .as_ref()
        .is_some_and(|call| call.copied.contains(&AUTHORIZATION));
    if auth.passwords.is_some() && !is_copied {
        head.headers.remove(AUTHORIZATION);
    }
}

async fn authenticate(
    auth: &Auth,
    (route, index): (&LocalRoute, usize),
    client: &DownstreamConnection,
    head: &mut RequestHead,
    context: &mut RequestContext,
) -> Result<(), Failure> {
    let is_one_enough = auth.or_address.is_some();
    if auth
        .or_address
        .as_ref()
        .is_some_and(|ip_list| ip_list.decision(context.address(client)) == Some(true))
    {
        return Ok(());
    }
    let mut decision = Err(Failure::Forbidden("no check lets it in"));
    if let Some(passwords) = &auth.passwords {
        decision = check_password(passwords, client, head, context).await;
        if decision.is_ok() == is_one_enough {
            return decision;
        }
    }
    let Some(call) = &auth.call else {
        return decision;
    };
    let server = client
        .worker
        .routes
        .get(route.subrequest_route(index).ok_or(Failure::RuleRefused)?);
    match external_auth::check(call, &server, client, head, context).await {
        // A password could still let it in.
        Err(Failure::Forbidden(_)) if decision == Err(Failure::Unauthorized) => decision,
        answered => answered,
    }
}

async fn check_password(
    passwords: &BasicAuth,
    client: &DownstreamConnection,
    head: &RequestHead,
    context: &mut RequestContext,
) -> Result<(), Failure> {
    let checked = match passwords.uses_digest {
        true => digest::check(passwords, context.address(client), head, context),
        false => passwords::check(passwords, client, head).await?,
    };
    match checked {
        Ok(user) => context.filter_state().user = Some(user),
        Err(challenge) => {
            let edit = challenge
                .try_into()
                .map(|value| HeaderEdit::Append(WWW_AUTHENTICATE, value));
            context
                .filter_state()
                .response_edits
                .extend(edit.map(|edit| (edit, ApplyWhen::Always)));
            return Err(Failure::Unauthorized);
        }
    }
    Ok(())
}
