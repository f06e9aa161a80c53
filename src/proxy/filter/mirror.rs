//! Request mirroring.

use super::{FilterContext, headers, loops};
use crate::model::Mirror;
use crate::proxy::context::filter_state::MirrorRequest;
use crate::proxy::context::target::name_and_port;
use crate::proxy::worker::generated_headers::{self, X_REQUEST_ID};
use crate::wire::RequestHead;

/// A larger body is not copied, even if it is buffered.
pub(crate) const MAX_BODY: u64 = 1 << 20;

/// A copy that has a body waits in the filter state until the body has been read.
pub(crate) fn copy(mirror: &Mirror, ctx: &mut FilterContext<'_>) {
    let (copied, of) = mirror.fraction;
    let is_copied = ctx.head.upgrade.is_none() && fastrand::u32(..of.max(1)) < copied;
    match is_copied.then(|| request(mirror, ctx)).flatten() {
        Some(copy) if copy.head.has_body => ctx.state().body_filters().copies.push(copy),
        Some(copy) => ctx.subrequests.mirror(copy, Vec::new()),
        None => {}
    }
}

fn request(mirror: &Mirror, ctx: &FilterContext<'_>) -> Option<MirrorRequest> {
    let route = ctx.subrequest_route(&mirror.backend)?;
    let mut head = RequestHead {
        expects_continue: false,
        ..ctx.head.clone()
    };
    if !mirror.copies_body {
        (head.has_body, head.content_length) = (false, None);
    }
    if !mirror.adds_forwarded_headers {
        headers::remove_added_by_listener(&mut head.headers, ctx.variables());
        if (head.headers.get(&X_REQUEST_ID)).is_some_and(generated_headers::is_generated_id) {
            head.headers.remove(&X_REQUEST_ID);
        }
    }
    if let Some((host, target)) = &mirror.url {
        head.host = Some(host.clone());
        head.replace_target(ctx.variables().target(target).ok()?);
        loops::detect_loop(&mut head).ok()?;
    }
    if let Some(suffix) = mirror.host_suffix {
        let host = match name_and_port(&head).ok()? {
            (name, "") => format!("{name}{suffix}"),
            (name, port) => format!("{name}{suffix}:{port}"),
        };
        head.host = Some(host.try_into().ok()?);
    }
    Some(MirrorRequest { route, head })
}
