//! Finds an HTTP/2 connection whose peer has stopped responding.
//!
//! A quiet connection gets an empty SETTINGS frame, which the peer must acknowledge. A PING would
//! not do, because gRPC servers disconnect a client that pings more often than every five minutes.
//! `TCP_USER_TIMEOUT` would not do either, because it also cuts an upload that is read slowly.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::sleep;

use crate::wire::http2::{Activity, SharedSession};

const TICK: Duration = Duration::from_secs(1);
const QUIET_TICKS: u8 = 5;
const OVERDUE_TICKS: u8 = 2;
const DEAD_TICKS: u8 = 10;
/// Tomcat closes a connection after about ten control frames with no request or data in between.
/// So each frame costs a credit, which traffic earns back. gRPC servers have no such limit.
const MAX_CREDIT: u8 = 4;

/// What the requests on a connection and its keepalive tell each other.
#[derive(Default)]
pub(super) struct Keepalive {
    pub(super) carries_grpc: Cell<bool>,
    /// Requests with a body so large that the SETTINGS frame may wait behind it.
    pub(super) uploads: Cell<u32>,
    /// An acknowledgement is late, so new requests must use another connection.
    pub(super) is_overdue: Cell<bool>,
}

impl Keepalive {
    /// Returns when the connection is dead. `is_endpoint_silent` tries a new connection.
    pub(super) async fn run(
        &self,
        session: &SharedSession,
        is_endpoint_silent: impl AsyncFn() -> bool,
    ) {
        let mut credit = MAX_CREDIT;
        loop {
            wait_until_quiet(session, &mut credit).await;
            if credit == 0 && !self.carries_grpc.get() && !self.is_overdue.get() {
                // TCP keepalive still finds a broken path, so only a frozen process is left to find.
                let is_busy = session.borrow().is_busy();
                if !is_busy || !is_endpoint_silent().await {
                    continue;
                }
            }
            credit = credit.saturating_sub(1);
            if !self.gets_response(session).await
                && (self.uploads.get() == 0 || is_endpoint_silent().await)
            {
                return;
            }
        }
    }

    async fn gets_response(&self, session: &SharedSession) -> bool {
        let mut before = session.borrow().activity();
        session.borrow_mut().send_empty_settings();
        for tick in 1..=DEAD_TICKS {
            sleep(TICK).await;
            let now = session.borrow().activity();
            if !now.awaits_ack || has_peer_acted(before, now) {
                self.is_overdue.set(false);
                return true;
            }
            self.is_overdue.update(|was| was || tick >= OVERDUE_TICKS);
            before = now;
        }
        false
    }
}

async fn wait_until_quiet(session: &SharedSession, credit: &mut u8) {
    let (mut before, mut quiet_ticks) = (session.borrow().activity(), 0);
    while quiet_ticks < QUIET_TICKS {
        sleep(TICK).await;
        let now = session.borrow().activity();
        if (now.received, now.written) != (before.received, before.written) {
            *credit = MAX_CREDIT.min(*credit + 1);
        }
        quiet_ticks = match has_peer_acted(before, now) {
            true => 0,
            false => quiet_ticks + 1,
        };
        before = now;
    }
}

/// A full socket takes more output only after the peer has read some.
fn has_peer_acted(before: Activity, now: Activity) -> bool {
    now.received != before.received || (before.is_blocked && now.written != before.written)
}

#[cfg(test)]
mod tests {
    use std::io::IoSlice;

    use tokio::time::Instant;

    use super::*;
    use crate::upstream::http2::LIMITS;
    use crate::wire::RequestHead;
    use crate::wire::http2::{Client, Session};

    const SETTINGS: &[u8] = b"\0\0\0\x04\0\0\0\0\0";
    const ACK: &[u8] = b"\0\0\0\x04\x01\0\0\0\0";

    /// Runs a connection with one quiet stream for 200 s. Its peer acknowledges SETTINGS for the
    /// first `lives_for` seconds. Returns the second of its end, and the acknowledged frames.
    async fn outcome(keepalive: &Keepalive, lives_for: u64, is_frozen: bool) -> (Option<u64>, u32) {
        let (client, started) = (Client(Session::client(LIMITS)), Instant::now());
        let is_alive = || started.elapsed().as_secs() < lives_for;
        let take_output = || {
            let (session, mut slices) = (&mut *client.0.borrow_mut(), [IoSlice::new(&[])]);
            session.output(&mut slices);
            let output = slices[0].to_vec();
            session.note_written(output.len());
            session.note_flushed();
            output
        };
        let receive = |frame| assert!(client.0.borrow_mut().receive(frame).is_ok());
        [SETTINGS, ACK].into_iter().for_each(receive);
        let _stream = client.send_request(&RequestHead::default(), false).unwrap();
        take_output();
        let mut acknowledged = 0;
        let peer = async {
            sleep(TICK / 2).await;
            for _ in 0..200 {
                if take_output() == SETTINGS && is_alive() {
                    receive(ACK);
                    acknowledged += 1;
                }
                sleep(TICK).await;
            }
        };
        let ended = tokio::select! {
            () = peer => None,
            () = keepalive.run(&client.0, async || is_frozen && !is_alive()) => {
                Some(started.elapsed().as_secs())
            }
        };
        (ended, acknowledged)
    }

    fn grpc() -> Keepalive {
        Keepalive {
            carries_grpc: true.into(),
            ..Keepalive::default()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_quiet_connection_stays_and_only_grpc_gets_many_frames() {
        assert_eq!(outcome(&Keepalive::default(), 999, false).await, (None, 4));
        assert_eq!(outcome(&grpc(), 999, false).await, (None, 33));
    }

    #[tokio::test(start_paused = true)]
    async fn a_dead_connection_ends_within_sixteen_seconds() {
        for death in [0, 1, 5, 6, 7, 100, 101, 102, 103, 104, 105] {
            for (keepalive, is_frozen) in [(grpc(), false), (Keepalive::default(), true)] {
                let ended = outcome(&keepalive, death, is_frozen).await.0.unwrap();
                assert!((9..=16).contains(&(ended - death)), "{death} {ended}");
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_upload_that_is_not_read_is_cut_only_if_the_endpoint_is_silent() {
        let keepalive = Keepalive::default();
        keepalive.uploads.set(1);
        assert_eq!(outcome(&keepalive, 0, false).await.0, None);
        assert!(keepalive.is_overdue.get());
        assert_eq!(outcome(&keepalive, 0, true).await.0, Some(15));
    }
}
