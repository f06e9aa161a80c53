//! Bounds the work that one request does before the worker turns to its other connections.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use super::Frame;

/// Work is counted in bytes relayed. Under TLS, a byte takes about a nanosecond.
const SLICE: usize = 1 << 20;
/// What a frame costs, however little data it has.
const FRAME_COST: usize = 1024;

/// Counts work, and yields to the runtime after about a millisecond of it.
///
/// tokio's cooperative budget is not enough. It counts operations of any size, and it starts again
/// at each poll. A task that wakes itself, as an HTTP/2 connection does for its streams, is polled
/// many times before the runtime looks for I/O. Using up that budget would also stop the task's
/// timers and its other direction.
#[derive(Default)]
pub struct TimeSlice {
    spent: usize,
    pause: Option<Arc<Pause>>,
}

/// Tells the runtime's wake-up from any other wake-up of the same task.
struct Pause {
    is_over: AtomicBool,
    task: Waker,
}

impl TimeSlice {
    #[inline]
    pub fn spend(&mut self, bytes: usize) {
        self.spent = self.spent.saturating_add(bytes);
    }

    #[inline]
    pub fn spend_on(&mut self, frame: &Frame) {
        self.spend(FRAME_COST + frame.data_len());
    }

    pub fn spend_time(&mut self, time: Duration) {
        self.spend(time.as_nanos().try_into().unwrap_or(SLICE));
    }

    #[inline]
    pub fn is_used_up(&self) -> bool {
        self.spent >= SLICE
    }

    /// Once the slice is used up, this is pending until the runtime has looked for I/O.
    #[inline]
    pub fn poll_proceed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match self.is_used_up() {
            true => self.poll_pause(cx),
            false => Poll::Ready(()),
        }
    }

    #[cold]
    fn poll_pause(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match &self.pause {
            Some(pause) if pause.is_over.load(Relaxed) => {
                *self = Self::default();
                return Poll::Ready(());
            }
            Some(pause) if pause.task.will_wake(cx.waker()) => return Poll::Pending,
            _ => {}
        }
        let pause = self.pause.insert(Arc::new(Pause {
            is_over: AtomicBool::new(false),
            task: cx.waker().clone(),
        }));
        // The first poll of `yield_now` gives the waker to the runtime, which calls it after
        // polling for I/O.
        let waker = Waker::from(pause.clone());
        let _ = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(&waker));
        Poll::Pending
    }
}

impl Wake for Pause {
    fn wake(self: Arc<Self>) {
        self.is_over.store(true, Relaxed);
        self.task.wake_by_ref();
    }
}
