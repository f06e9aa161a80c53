//! Requests that the proxy itself sends to a filter's backend.

use std::net::IpAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::LocalBoxFuture;

use super::exchange::DownstreamRequest;
use super::forward;
use crate::proxy::context::RequestContext;
use crate::proxy::context::connection::DownstreamConnection;
use crate::proxy::context::filter_state::MirrorRequest;
use crate::proxy::error::failure::Failure;
use crate::proxy::filter::Subrequests;
use crate::proxy::filter::body::request::RequestBody;
use crate::proxy::filter::body::response::ResponseBody;
use crate::proxy::worker::routes::LocalRoute;
use crate::table::Route;
use crate::wire::{
    BodyWriter, Error, Frame, RequestHead, ResponseHead, ResponseWriter, Timer, http1,
};

impl Subrequests for DownstreamConnection {
    fn call<'a>(
        &'a self,
        route: &Arc<Route>,
        client_address: Option<IpAddr>,
        head: &'a RequestHead,
        body: Vec<Frame>,
    ) -> LocalBoxFuture<'a, Result<ResponseHead, Failure>> {
        let route = self.worker.routes.get(route);
        Box::pin(async move { call(&route, self, client_address, head, body).await })
    }

    /// The copy is dropped if the worker has too many copies in flight.
    fn mirror(&self, copy: MirrorRequest, body: Vec<Frame>) {
        let Some(permit) = self.worker.mirrors.take(1) else {
            return;
        };
        let client = self.detached();
        tokio::task::spawn_local(async move {
            let _ = client.call(&copy.route, None, &copy.head, body).await;
            drop(permit);
        });
    }
}

async fn call(
    route: &LocalRoute,
    client: &DownstreamConnection,
    client_address: Option<IpAddr>,
    head: &RequestHead,
    body: Vec<Frame>,
) -> Result<ResponseHead, Failure> {
    let (mut sink, pool) = (
        Sink::default(),
        route.pool.as_ref().ok_or(Failure::RuleRefused)?,
    );
    // A request with body filters uses the same types, so both use one compiled copy of `forward`.
    let (mut body, mut response, mut timer) = (
        RequestBody::of(body),
        ResponseBody::new(&mut sink),
        Timer::default(),
    );
    let mut downstream = DownstreamRequest::new(
        client,
        Some(route),
        head,
        &mut body,
        &mut response,
        &mut timer,
        RequestContext::from_peer(client),
    );
    downstream.context.client_info.address = client_address;
    let forwarded = forward(pool, &mut downstream).await;
    forwarded
        .inspect_err(|failure| tracing::debug!("a call to {} failed: {failure}", pool.name))?;
    drop(downstream);
    drop(response);
    Ok(sink.head)
}

#[derive(Default)]
struct Sink {
    head: ResponseHead,
}

impl BodyWriter for Sink {
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn push(&mut self, _: Frame) -> Result<(), Error> {
        Ok(())
    }

    fn poll_flush(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn poll_closed(&mut self, _: &mut Context<'_>) -> Poll<Error> {
        Poll::Pending
    }
}

impl ResponseWriter for Sink {
    fn push_head(&mut self, head: ResponseHead) -> Result<(), Error> {
        self.head = head;
        Ok(())
    }

    fn abort(&mut self, _: Error) {}

    fn http1_connection(&self) -> Option<&http1::Connection> {
        None
    }
}
