//! Checks where a request says it is going, and puts that in the one form that we route on.

use std::borrow::Cow;

use http::{HeaderValue, Method};

use super::failure::Failure;
use crate::model::normalise_path;
use crate::wire::{RequestHead, host};

/// Rewrites the path in place, so that the backend gets the one we routed on.
pub(super) fn normalise(head: &mut RequestHead) -> Result<(), Failure> {
    if head.method == Method::CONNECT {
        return Err(Failure::ConnectRefused);
    }
    if !head.target.starts_with('/') || head.target.contains('#') {
        return Err(Failure::BadRequest(
            "the target is not a path with an optional query",
        ));
    }
    let path = head.path();
    if let Cow::Owned(normal) =
        normalise_path(path).ok_or(Failure::BadRequest("the path has an invalid % escape"))?
    {
        head.target.replace_range(..path.len(), &normal);
    }
    Ok(())
}

/// In lower case, without the port or a final dot.
pub(super) fn host_name(host: Option<&HeaderValue>) -> Result<Cow<'_, str>, Failure> {
    let name = host
        .and_then(|host| host::name(host.to_str().ok()?))
        .ok_or(Failure::BadRequest("invalid Host"))?;
    Ok(match name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        true => name.to_ascii_lowercase().into(),
        false => name.into(),
    })
}
