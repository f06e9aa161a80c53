//! Bytes of any kind: a connection to a TCP listener, or a tunnel that CONNECT asks for. Each
//! counts as one request, with the status 200 once the backend is reached.

use std::future::poll_fn;

use http::StatusCode;

use super::connection::Client;
use super::exchange::Downstream;
use super::failure::Failure;
use super::forward::judge;
use super::patience::Patience;
use super::record::Record;
use super::wait::unless_cancelled;
use super::{routing, tunnel};
use crate::upstream::{InFlight, Pool};
use crate::wire::http1::Connection;
use crate::wire::{BodyReader, ReplyHead, ReplyWriter, RequestHead, Timer, proxy_protocol};

pub(super) fn spawn(client: Client, connection: Connection) {
    tokio::task::spawn_local(async move {
        let mut head = Box::<RequestHead>::default();
        let mut record = Record::start(&client, &mut head);
        let relayed = serve(&client, &connection, &mut head, &mut record).await;
        record.finish(&client, &head, relayed.err());
    });
}

async fn serve(
    client: &Client,
    connection: &Connection,
    head: &mut RequestHead,
    record: &mut Record,
) -> Result<(), Failure> {
    let route = routing::decide_stream(client, head, record)?;
    let pool = route.pool.as_ref().ok_or(Failure::RuleRefused)?;
    let patience = route
        .patience
        .as_deref()
        .unwrap_or(&client.worker.routes.patience);
    let _admission = pool.admit().ok_or(Failure::BackendFull)?;
    let (_endpoint, backend) = Box::pin(open(pool, patience, record)).await?;
    if record
        .marks
        .as_ref()
        .is_some_and(|marks| marks.announces_client)
    {
        let ends = connection.ends().map_err(|_| Failure::ClientGone)?;
        connection.feed(proxy_protocol::announce(client.ip, ends).as_bytes());
    }
    tunnel::relay(
        connection,
        &backend,
        patience.stream_idle_timeout,
        &mut Timer::default(),
        &mut record.outcome,
    )
    .await
}

pub(super) async fn connect(
    pool: &Pool,
    downstream: &mut Downstream<'_, impl BodyReader, impl ReplyWriter>,
) -> Result<(), Failure> {
    let _admission = pool.admit().ok_or(Failure::BackendFull)?;
    let opening = open(pool, downstream.patience, &mut downstream.record);
    let (_endpoint, backend) = unless_cancelled(downstream.reply, None, opening).await?;
    let reply = &mut *downstream.reply;
    reply
        .push_head(ReplyHead::new(StatusCode::OK))
        .map_err(Failure::from_client)?;
    poll_fn(|cx| reply.poll_flush(cx))
        .await
        .map_err(Failure::from_client)?;
    tunnel::after_switch(&backend, downstream).await
}

async fn open(
    pool: &Pool,
    patience: &Patience,
    record: &mut Record,
) -> Result<(InFlight, Connection), Failure> {
    let mut endpoint = pool.pick().ok_or(Failure::NoEndpoint)?;
    let mut tried = Vec::new();
    loop {
        record.note_attempt(&endpoint);
        let failure = match endpoint.open_stream(patience.connect_timeout).await {
            Ok(backend) => {
                pool.note_success(&endpoint);
                record.outcome.status = StatusCode::OK.as_u16();
                return Ok((endpoint, backend));
            }
            Err(cause) => Failure::Connect(cause),
        };
        judge(pool, &endpoint, Err(failure), &mut record.outcome);
        tried.push((*endpoint).clone());
        let next = (record.outcome.attempts <= patience.retries).then(|| pool.pick_except(&tried));
        endpoint = next.flatten().ok_or(failure)?;
    }
}
