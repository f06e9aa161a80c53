//! Requests that arrive together share one dial, because one HTTP/2 connection can serve them all.
//! If that dial stalls, the other requests start their own, and the first result serves everyone.

use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use tokio::sync::{Semaphore, watch};
use tokio::time::sleep;

use super::dial::DialError;

/// The wait before each further dial doubles, so that a slow endpoint gets few extra handshakes.
const FIRST_DELAY: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(4);
const MAX_PARALLEL_DIALS: usize = 4;

type DialResult = Result<(), DialError>;

pub(super) struct SharedDial {
    result: watch::Sender<Option<DialResult>>,
    /// Each request that joins adds a permit for one more dial.
    joined: Semaphore,
}

pub(super) struct Waiter(watch::Receiver<Option<DialResult>>);

impl SharedDial {
    pub(super) fn new() -> (Rc<Self>, Waiter) {
        let (result, receiver) = watch::channel(None);
        let joined = Semaphore::new(0);
        (Rc::new(Self { result, joined }), Waiter(receiver))
    }

    pub(super) fn join(&self) -> Waiter {
        if self.joined.available_permits() < MAX_PARALLEL_DIALS {
            self.joined.add_permits(1);
        }
        Waiter(self.result.subscribe())
    }

    /// Runs until a dial ends or no request waits.
    pub(super) async fn run<F: Future<Output = DialResult>>(&self, dial: impl Fn() -> F) {
        let (mut dials, mut delay) = (vec![Box::pin(dial())], FIRST_DELAY);
        loop {
            let another_is_due = async {
                sleep(delay).await;
                self.joined.acquire().await.map(|permit| permit.forget())
            };
            tokio::select! {
                biased;
                result = first_of(&mut dials) => {
                    self.result.send_replace(Some(result));
                    return;
                }
                () = self.result.closed() => return,
                _ = another_is_due => {}
            }
            // The first dial stays, in case the endpoint is only very slow.
            if dials.len() == MAX_PARALLEL_DIALS {
                dials.remove(1);
            }
            dials.push(Box::pin(dial()));
            delay = MAX_DELAY.min(delay * 2);
        }
    }
}

async fn first_of<F: Future>(futures: &mut [Pin<Box<F>>]) -> F::Output {
    poll_fn(|cx| {
        let mut polled = futures.iter_mut().map(|future| future.as_mut().poll(cx));
        polled.find(Poll::is_ready).unwrap_or(Poll::Pending)
    })
    .await
}

impl Waiter {
    pub(super) async fn result(mut self) -> DialResult {
        let result = self.0.wait_for(Option::is_some).await;
        (result.ok().and_then(|result| *result)).unwrap_or(Err(DialError::TimedOut))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::future::join_all;
    use tokio::time::{Instant, timeout};

    use super::*;

    /// Returns when the requests were served, the number of dials, and the most dials at once.
    async fn outcome(requests: usize, stalled_dials: usize) -> (Option<Duration>, usize, usize) {
        let (started, dials, most, running) =
            (Instant::now(), Cell::new(0), Cell::new(0), Rc::new(()));
        let dial = || async {
            let _running = running.clone();
            most.update(|most| most.max(Rc::strong_count(&running) - 1));
            dials.update(|count| count + 1);
            if dials.get() <= stalled_dials {
                std::future::pending::<()>().await;
            }
            Ok(())
        };
        let (shared, first) = SharedDial::new();
        let waiters = (1..requests).map(|_| shared.join()).chain([first]);
        let waiting = timeout(MAX_DELAY * 10, join_all(waiters.map(Waiter::result)));
        let waiting = async { waiting.await.ok().map(|_| started.elapsed()) };
        let (served, ()) = tokio::join!(waiting, shared.run(dial));
        (served, dials.get(), most.get())
    }

    #[tokio::test(start_paused = true)]
    async fn a_quick_dial_serves_every_request() {
        assert_eq!(outcome(50, 0).await, (Some(Duration::ZERO), 1, 1));
    }

    #[tokio::test(start_paused = true)]
    async fn only_other_requests_add_dials() {
        assert_eq!(outcome(50, 1).await, (Some(FIRST_DELAY), 2, 2));
        assert_eq!(outcome(1, 1).await, (None, 1, 1));
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_dial_replaces_an_old_dial_at_the_limit() {
        let served = Duration::from_millis(7500);
        assert_eq!(outcome(50, 4).await, (Some(served), 5, MAX_PARALLEL_DIALS));
    }
}
