//! Copies of requests, sent by tasks of their own so that no client waits for one.

use std::rc::Rc;

use super::connection::Client;
use super::facts::Facts;
use super::record::Record;
use super::routes::LocalRoute;
use super::{aide, filters};
use crate::model::Mirror;
use crate::wire::{Frame, RequestHead};

/// For each worker. Beyond this, copies are dropped.
pub(super) const MAX_IN_FLIGHT: usize = 512;

pub(super) struct Copy {
    route: Rc<LocalRoute>,
    head: RequestHead,
}

/// One with a body is left in the record, to be sent when that has been read.
pub(super) fn copy(
    mirror: &Mirror,
    route: Option<Rc<LocalRoute>>,
    client: &Client,
    head: &RequestHead,
    record: &mut Record,
) {
    let (copied, of) = mirror.fraction;
    let is_copied = head.upgrade.is_none() && fastrand::u32(..of.max(1)) < copied;
    let copy = route
        .filter(|_| is_copied)
        .and_then(|route| Copy::new(mirror, route, Facts::new(client, head, record)));
    match copy {
        Some(copy) if copy.head.has_body => record.marks().care().copies.push(copy),
        Some(copy) => copy.send(client, Vec::new()),
        None => {}
    }
}

impl Copy {
    fn new(mirror: &Mirror, route: Rc<LocalRoute>, facts: Facts<'_>) -> Option<Self> {
        let mut head = RequestHead {
            expects_continue: false,
            ..facts.head.clone()
        };
        if !mirror.copies_body {
            (head.has_body, head.content_length) = (false, None);
        }
        if let Some((host, target)) = &mirror.url {
            (head.host, head.target) = (Some(host.clone()), facts.target(target).ok()?);
            filters::mark_pass(&mut head).ok()?;
        }
        Some(Self { route, head })
    }

    pub(super) fn send(self, client: &Client, body: Vec<Frame>) {
        let Some(held) = client.worker.mirrors.take(1) else {
            return;
        };
        let client = client.shadow();
        tokio::task::spawn_local(async move {
            let _ = aide::call(&self.route, &client, None, &self.head, body).await;
            drop(held);
        });
    }
}
