//! Serves a connection to a TCP listener. It counts as one request, with the status 200 once the
//! backend is reached.

use crate::proxy::context::RequestContext;
use crate::proxy::context::connection::DownstreamConnection;
use crate::proxy::error::failure::Failure;
use crate::proxy::forward::tunnel;
use crate::proxy::request::pipeline;
use crate::wire::http1::Connection;
use crate::wire::{RequestHead, Timer, proxy_protocol};

pub(crate) fn spawn(client: DownstreamConnection, connection: Connection) {
    tokio::task::spawn_local(async move {
        let registered = client.worker.connections.register(connection).await;
        let mut head = Box::<RequestHead>::default();
        let mut context = RequestContext::start(&client, &mut head);
        let relayed = serve(&client, &registered.transport, &mut head, &mut context).await;
        context.finish(&client, &head, relayed.err());
    });
}

async fn serve(
    client: &DownstreamConnection,
    connection: &Connection,
    head: &mut RequestHead,
    context: &mut RequestContext,
) -> Result<(), Failure> {
    let route = pipeline::run_stream(client, head, context)?;
    let pool = route.pool.as_ref().ok_or(Failure::RuleRefused)?;
    let timeouts = route
        .timeouts
        .as_deref()
        .unwrap_or(&client.worker.routes.timeouts);
    client.worker.heavy_services.admit(pool)?;
    let _admission = pool.admit().ok_or(Failure::BackendFull)?;
    let (_endpoint, backend) = tokio::select! {
        opened = Box::pin(tunnel::open(pool, timeouts, context)) => opened?,
        cause = connection.until_aborted() => return Err(Failure::from_client(cause)),
    };
    if context
        .filter_state
        .as_ref()
        .is_some_and(|filter_state| filter_state.sends_proxy_protocol)
    {
        let [peer, local] = connection.ends().map_err(|_| Failure::ClientGone)?;
        connection.feed(proxy_protocol::announce(client.ip, peer, local).as_bytes());
    }
    tunnel::relay(
        connection,
        &backend,
        timeouts.stream_idle_timeout,
        &mut Timer::default(),
        &mut context.outcome,
    )
    .await
}
