//! Copies of requests, sent by tasks of their own so that no client waits for one.

use std::rc::Rc;

use super::connection::DownstreamConnection;
use super::context::RequestContext;
use super::routes::LocalRoute;
use super::variables::Variables;
use super::{filters, subrequest};
use crate::model::Mirror;
use crate::wire::{Frame, RequestHead};

/// For each worker. Beyond this, copies are dropped.
pub(super) const MAX_IN_FLIGHT: usize = 512;

pub(super) struct MirrorRequest {
    route: Rc<LocalRoute>,
    head: RequestHead,
}

/// One with a body is left in the record, to be sent when that has been read.
pub(super) fn copy(
    mirror: &Mirror,
    route: Option<Rc<LocalRoute>>,
    client: &DownstreamConnection,
    head: &RequestHead,
    context: &mut RequestContext,
) {
    let (copied, of) = mirror.fraction;
    let is_copied = head.upgrade.is_none() && fastrand::u32(..of.max(1)) < copied;
    let copy = route
        .filter(|_| is_copied)
        .and_then(|route| MirrorRequest::new(mirror, route, Variables::new(client, head, context)));
    match copy {
        Some(copy) if copy.head.has_body => context.filter_state().body_filters().copies.push(copy),
        Some(copy) => copy.send(client, Vec::new()),
        None => {}
    }
}

impl MirrorRequest {
    fn new(mirror: &Mirror, route: Rc<LocalRoute>, variables: Variables<'_>) -> Option<Self> {
        let mut head = RequestHead {
            expects_continue: false,
            ..variables.head.clone()
        };
        if !mirror.copies_body {
            (head.has_body, head.content_length) = (false, None);
        }
        if let Some((host, target)) = &mirror.url {
            (head.host, head.target) = (Some(host.clone()), variables.target(target).ok()?);
            filters::detect_loop(&mut head).ok()?;
        }
        Some(Self { route, head })
    }

    pub(super) fn send(self, client: &DownstreamConnection, body: Vec<Frame>) {
        let Some(held) = client.worker.mirrors.take(1) else {
            return;
        };
        let client = client.detached();
        tokio::task::spawn_local(async move {
            let _ = subrequest::call(&self.route, &client, None, &self.head, body).await;
            drop(held);
        });
    }
}
