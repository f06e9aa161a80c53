//! The way of a request whose rule must wait for a verdict, or has a hand in its bodies. It is
//! apart from the usual one, which so pays for none of this.

use std::future::poll_fn;

use bytes::Bytes;
use http::{HeaderName, Method, StatusCode};
use tokio::time::Instant;

use super::actions::{act, answer};
use super::connection::Client;
use super::exchange::{Downstream, is_grpc};
use super::facts::Facts;
use super::failure::Failure;
use super::filters::Next;
use super::forward::forward;
use super::intake::Intake;
use super::outlet::Outlet;
use super::record::Record;
use super::request::fail;
use super::wait::unless_cancelled;
use super::{auth, routing, trailers};
use crate::model::ErrorPages;
use crate::wire::{BodyReader, Frame, ReplyHead, ReplyWriter, RequestHead, Timer};

static X_CODE: HeaderName = HeaderName::from_static("x-code");

pub(super) async fn handle(
    client: &Client,
    head: &mut RequestHead,
    (body, reply, timer): (&mut dyn BodyReader, &mut dyn ReplyWriter, &mut Timer),
    mut record: Record,
    mut next: Result<Next, Failure>,
) -> Instant {
    while next == Ok(Next::Authenticate) {
        next = match authenticate(client, head, reply, &mut record).await {
            Ok(Next::Proceed) => routing::resume(client, head, &mut record),
            refusal => refusal,
        };
    }
    let (care, route) = (
        record.marks().care.take().unwrap_or_default(),
        record.route.clone(),
    );
    let pool = route
        .as_ref()
        .and_then(|route| route.pool.as_ref())
        .filter(|_| head.method != Method::CONNECT);
    let mut body = Intake::new(body, care.max_body_size);
    if care.gathers_body && next == Ok(Next::Proceed) && pool.is_some() && !is_grpc(head) {
        next = gather(client, head, &mut body, reply).await.and(next);
    }
    record.marks().waited = record.started.elapsed();

    let pages = care
        .error_pages
        .as_ref()
        .and_then(|(pages, route)| Some((&**pages, route.pool.as_ref()?)));
    let pages = pages.filter(|(_, pool)| !pool.is_empty());
    let replaced = pages.map_or(&[][..], |(pages, _)| &pages.statuses);
    let mut reply = Outlet::new(reply);
    (reply.pace, reply.withholds) = (care.pace, replaced);
    reply.compression = care
        .compression
        .as_deref()
        .map(|settings| (settings, &client.worker.encoders));
    let (for_stand_in, for_page);
    let mut downstream = Downstream::new(
        client,
        route.as_deref(),
        head,
        (&mut body, &mut reply, timer),
        record,
    );
    let mut served = match (next, pool, pages) {
        (Ok(Next::Proceed), Some(own), Some((pages, pool)))
            if pages.stands_in && own.is_empty() =>
        {
            for_stand_in = redirect_to(pages, StatusCode::SERVICE_UNAVAILABLE, &mut downstream);
            (downstream.head, downstream.reply.withholds) = (&for_stand_in, &[]);
            forward(pool, &mut downstream).await
        }
        (Ok(Next::Proceed), Some(pool), _) => {
            if pages.is_some_and(|(pages, _)| !pages.replaces_backends) {
                downstream.reply.withholds = &[];
            }
            forward(pool, &mut downstream).await
        }
        (Ok(next), ..) => act(next, route.as_deref(), &mut downstream).await,
        (Err(failure), ..) => Err(failure),
    };
    if let Some(whole) = downstream.body.whole() {
        let facts = Facts::new(client, head, &downstream.record);
        for copy in care.copies {
            let frames = whole.iter().filter_map(Frame::try_clone);
            copy.send(
                client,
                frames
                    .map(|frame| trailers::sanitise(frame, facts))
                    .collect(),
            );
        }
    }
    if downstream.reply.withheld.is_some() {
        served = Ok(());
    } else if let Err(failure) = served {
        downstream.reply.withholds = replaced;
        fail(failure, &mut downstream).await;
    }
    if let Some((status, (pages, pool))) = downstream.reply.withheld.zip(pages) {
        for_page = page_request(redirect_to(pages, status, &mut downstream));
        (downstream.head, downstream.reply.withholds) = (&for_page, &[]);
        (downstream.record.outcome.status, downstream.deadline) = (0, None);
        match forward(pool, &mut downstream).await {
            Ok(()) => {}
            Err(failure) if downstream.record.has_replied() => fail(failure, &mut downstream).await,
            Err(_) => served = served.and(answer(status, Bytes::new(), &mut downstream).await),
        }
    }
    downstream.record.finish(client, head, served.err())
}

/// The time that this takes counts against the rule's total timeout.
async fn authenticate(
    client: &Client,
    head: &mut RequestHead,
    reply: &mut dyn ReplyWriter,
    record: &mut Record,
) -> Result<Next, Failure> {
    let total_timeout =
        (record.route.as_ref()).and_then(|route| route.patience.as_ref()?.total_timeout);
    let deadline = total_timeout.map(|total| record.started + total);
    let next = unless_cancelled(reply, deadline, auth::check(client, head, record)).await;
    record.marks().auth_time = record.started.elapsed();
    next.map_err(|failure| match failure {
        Failure::ReplyTimeout => Failure::AuthTimeout,
        other => other,
    })
}

async fn gather(
    client: &Client,
    head: &mut RequestHead,
    body: &mut Intake<'_>,
    reply: &mut dyn ReplyWriter,
) -> Result<(), Failure> {
    if std::mem::take(&mut head.expects_continue) {
        reply
            .push_head(ReplyHead::new(StatusCode::CONTINUE))
            .map_err(Failure::from_client)?;
        poll_fn(|cx| reply.poll_flush(cx))
            .await
            .map_err(Failure::from_client)?;
    }
    head.content_length = body.gather(client).await?;
    Ok(())
}

fn redirect_to(
    pages: &ErrorPages,
    status: StatusCode,
    downstream: &mut Downstream<'_, Intake<'_>, Outlet<'_>>,
) -> RequestHead {
    // Or the client would be tied to an endpoint of that backend.
    downstream.record.marks().session = None;
    told_of_error(
        pages,
        status,
        Facts::new(downstream.client, downstream.head, &downstream.record),
    )
}

/// The request, with what the error pages' backend is told of it.
pub(super) fn told_of_error(
    pages: &ErrorPages,
    status: StatusCode,
    facts: Facts<'_>,
) -> RequestHead {
    let mut head = facts.head.clone();
    let told = pages
        .headers
        .iter()
        .map(|(name, value)| (name, facts.header(value).ok().flatten()));
    for (name, value) in told.chain([(&X_CODE, Some(status.as_u16().into()))]) {
        head.headers.remove(name);
        value.map(|value| head.headers.try_insert(name, value));
    }
    head
}

fn page_request(head: RequestHead) -> RequestHead {
    RequestHead {
        method: if head.method == Method::HEAD {
            Method::HEAD
        } else {
            Method::GET
        },
        target: "/".to_owned(),
        host: head.host,
        version: head.version,
        headers: head.headers,
        ..RequestHead::default()
    }
}
