//! Ends a request's waits when its client leaves or its deadline passes.

use std::future::{pending, poll_fn};
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::proxy::error::failure::Failure;
use crate::wire::ResponseWriter;
use crate::wire::http1::Connection;

/// A client may send a whole body and close at once. This grace period lets its request still reach
/// the backend.
const UNREAD_BODY_GRACE: Duration = Duration::from_millis(250);

/// Drops `work` if the client leaves or the deadline passes first. Call this only before the
/// response has begun.
pub(crate) async fn unless_cancelled<T>(
    response: &mut (impl ResponseWriter + ?Sized),
    deadline: Option<Instant>,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let expired = async {
        match deadline {
            Some(deadline) => sleep_until(deadline).await,
            None => pending().await,
        }
    };
    tokio::select! {
        biased;
        failure = client_left(response) => Err(failure),
        () = expired => Err(Failure::ResponseTimeout),
        result = work => result,
    }
}

async fn client_left(response: &mut (impl ResponseWriter + ?Sized)) -> Failure {
    // An HTTP/1 writer finds the end of the stream by reading, which unread input prevents.
    let has_unread_input =
        |connection: &Connection| connection.is_mid_body() || connection.has_input();
    let abandoned = poll_fn(|cx| match response.poll_closed(cx) {
        Poll::Pending if response.http1_connection().is_some_and(has_unread_input) => {
            Poll::Ready(None)
        }
        polled => polled.map(Some),
    });
    if let Some(cause) = abandoned.await {
        return Failure::from_client(cause);
    }
    if let Some(connection) = response.http1_connection() {
        tokio::select! {
            cause = connection.until_aborted() => return Failure::from_client(cause),
            () = connection.closed_by_peer() => sleep(UNREAD_BODY_GRACE).await,
        }
    }
    Failure::ClientGone
}
