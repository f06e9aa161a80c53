//! Whether a request gets past a rule's passwords and its auth server.

use http::StatusCode;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};

use super::connection::Client;
use super::failure::Failure;
use super::filters::{self, Next};
use super::record::Record;
use super::routes::LocalRoute;
use super::{auth_call, digest, passwords};
use crate::model::{Auth, Filter, HeaderEdit, Occasion, Passwords};
use crate::wire::RequestHead;

/// Gives the verdict of the filter at which the request is paused.
pub(super) async fn check(
    client: &Client,
    head: &mut RequestHead,
    record: &mut Record,
) -> Result<Next, Failure> {
    let (route, index) = (
        record.route.clone().ok_or(Failure::RuleRefused)?,
        record.marks().paused_at,
    );
    let Some(Filter::Authenticate(auth)) = route.filters().get(index) else {
        return Err(Failure::RuleRefused);
    };
    remove_claims(auth, head);
    let verdict = judge(auth, (&route, index), client, head, record).await;
    remove_password(auth, head);
    match (verdict, &auth.sign_in) {
        (Ok(()), _) => {
            // A check that failed on the way has left its challenge.
            let is_challenge = |edit: &HeaderEdit| matches!(edit, HeaderEdit::Append(name, _) if name == WWW_AUTHENTICATE);
            record
                .marks()
                .reply_edits
                .retain(|(edit, _)| !is_challenge(edit));
            Ok(Next::Proceed)
        }
        (Err(Failure::Unauthorized), Some(url)) => {
            filters::redirect(StatusCode::FOUND, Some(url), client, head, record)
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

async fn judge(
    auth: &Auth,
    (route, index): (&LocalRoute, usize),
    client: &Client,
    head: &mut RequestHead,
    record: &mut Record,
) -> Result<(), Failure> {
    let is_one_enough = auth.or_address.is_some();
    if auth
        .or_address
        .as_ref()
        .is_some_and(|screen| screen.verdict(record.address(client)) == Some(true))
    {
        return Ok(());
    }
    let mut verdict = Err(Failure::Forbidden("no check lets it in"));
    if let Some(passwords) = &auth.passwords {
        verdict = check_password(passwords, client, head, record).await;
        if verdict.is_ok() == is_one_enough {
            return verdict;
        }
    }
    let Some(call) = &auth.call else {
        return verdict;
    };
    let server = client
        .worker
        .routes
        .get(route.aide(index).ok_or(Failure::RuleRefused)?);
    match auth_call::check(call, &server, client, head, record).await {
        // A password could still let it in.
        Err(Failure::Forbidden(_)) if verdict == Err(Failure::Unauthorized) => verdict,
        answered => answered,
    }
}

async fn check_password(
    passwords: &Passwords,
    client: &Client,
    head: &RequestHead,
    record: &mut Record,
) -> Result<(), Failure> {
    let checked = match passwords.uses_digest {
        true => digest::check(passwords, record.address(client), head, record),
        false => passwords::check(passwords, client, head).await?,
    };
    match checked {
        Ok(user) => record.marks().user = Some(user),
        Err(challenge) => {
            let edit = challenge
                .try_into()
                .map(|value| HeaderEdit::Append(WWW_AUTHENTICATE, value));
            record
                .marks()
                .reply_edits
                .extend(edit.map(|edit| (edit, Occasion::Always)));
            return Err(Failure::Unauthorized);
        }
    }
    Ok(())
}
