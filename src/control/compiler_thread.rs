//! The thread that translates and compiles, so that the main thread is always free for endpoints,
//! signals and the Lease.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use tokio::sync::{mpsc, oneshot};

type Job = Box<dyn FnOnce() + Send>;

/// The thread is never joined, because shutdown must not wait for a job.
pub(super) struct CompilerThread(mpsc::Sender<Job>);

impl CompilerThread {
    pub(super) fn start() -> io::Result<Self> {
        let (sender, mut jobs) = mpsc::channel::<Job>(1);
        // Parsing a regex or a snippet recurses, and `check` does that on a stack of this size.
        let thread = std::thread::Builder::new().stack_size(8 << 20);
        thread.name("compiler".into()).spawn(move || {
            while let Some(job) = jobs.blocking_recv() {
                job();
            }
        })?;
        Ok(Self(sender))
    }

    /// A panic in `work` continues in the caller, so the process cannot live on with a
    /// configuration that never changes.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let (sender, result) = oneshot::channel();
        let job = move || drop(sender.send(catch_unwind(AssertUnwindSafe(work))));
        let _ = self.0.send(Box::new(job)).await;
        let result = result
            .await
            .expect("the thread runs until `self` is dropped");
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }
}
