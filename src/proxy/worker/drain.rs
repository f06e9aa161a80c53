use std::cell::Cell;
use std::task::{Context, Poll, Waker};

use slab::Slab;
use std::cell::RefCell;
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lifecycle {
    Starting,
    Serving,
    /// The proxy is unready, but load balancers may not have noticed yet.
    Draining,
    Closing,
    Stopped,
}

/// Waits for a phase, or for the proxy to be dropped.
pub(crate) async fn wait_for_phase(phase: &mut watch::Receiver<Lifecycle>, wanted: Lifecycle) {
    let _ = phase.wait_for(|phase| *phase >= wanted).await;
}

/// A listener's phase on one worker, which its connections can check without touching shared
/// memory.
#[derive(Default)]
pub(crate) struct Drain {
    pub(crate) is_announced: Cell<bool>,
    pub(crate) is_closing: Cell<bool>,
    watchers: RefCell<Slab<Waker>>,
}

impl Drain {
    /// Sets the phase, and wakes the connections so that they act on it.
    pub(crate) fn enter(&self, phase: Lifecycle) {
        self.is_announced.set(phase >= Lifecycle::Draining);
        self.is_closing.set(phase >= Lifecycle::Closing);
        let watchers = self.watchers.borrow();
        watchers.iter().for_each(|(_, waker)| waker.wake_by_ref());
    }

    /// The calling task is woken at each change for as long as it holds the result.
    pub(crate) async fn watch(&self) -> Watching<'_> {
        let register = |cx: &mut Context<'_>| {
            Poll::Ready(self.watchers.borrow_mut().insert(cx.waker().clone()))
        };
        Watching {
            drain: self,
            key: std::future::poll_fn(register).await,
        }
    }
}

pub(crate) struct Watching<'a> {
    drain: &'a Drain,
    key: usize,
}

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        self.drain.watchers.borrow_mut().remove(self.key);
    }
}
