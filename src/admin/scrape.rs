//! Streams the metrics to scrapers. With many routes a scrape is hundreds of mebibytes, so it is
//! written on another thread, and no faster than the scraper reads it.

use std::io::{self, BufWriter, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, VARY};
use http::{HeaderMap, HeaderValue, Response};
use hyper::body::{Body, Frame};
use tokio::runtime::Handle;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::wire::accepts_coding;

const MAX_SCRAPES: usize = 4;
/// This is Prometheus's default timeout for a scrape.
const MAX_WAIT: Duration = Duration::from_secs(10);
/// A scrape that has waited this long in total for its scraper is cut if another needs its place.
const MAX_BLOCKED: Duration = Duration::from_secs(2);
const CHUNK_SIZE: usize = 32 * 1024;

pub(super) struct Scrapes {
    places: Arc<Semaphore>,
    /// How many scrapes are waiting for a place.
    waiting: watch::Sender<usize>,
}

impl Scrapes {
    pub(super) fn new() -> Self {
        Self {
            places: Semaphore::new(MAX_SCRAPES).into(),
            waiting: watch::Sender::new(0),
        }
    }

    /// Returns `None` if no place becomes free. Notifies `cut` if the response cannot be completed.
    pub(super) async fn start(
        &self,
        request: &HeaderMap,
        cut: Arc<Notify>,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Option<Response<ScrapeBody>> {
        let place = self.take_place().await?;
        let (sender, chunks) = mpsc::channel(1);
        let output = Output {
            sender: Some(sender),
            runtime: Handle::current(),
            waiting: self.waiting.subscribe(),
            blocked: Duration::ZERO,
        };
        let uses_gzip = accepts_coding(request, "gzip");
        spawn_blocking(move || {
            // The connection does not poll the body while its scraper is stalled.
            if output.write_scrape(uses_gzip, write).is_err() {
                cut.notify_one();
            }
            drop(place);
        });
        let mut response = Response::new(ScrapeBody(chunks));
        let headers = [
            Some((CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")),
            Some((VARY, "Accept-Encoding")),
            uses_gzip.then_some((CONTENT_ENCODING, "gzip")),
        ];
        for (name, value) in headers.into_iter().flatten() {
            (response.headers_mut()).insert(name, HeaderValue::from_static(value));
        }
        Some(response)
    }

    async fn take_place(&self) -> Option<OwnedSemaphorePermit> {
        if let Ok(place) = self.places.clone().try_acquire_owned() {
            return Some(place);
        }
        let _waiting = Waiting::new(&self.waiting);
        let place = timeout(MAX_WAIT, self.places.clone().acquire_owned());
        place.await.ok()?.ok()
    }
}

/// Counts a scrape as waiting, until it has a place or its connection closes.
struct Waiting<'a>(&'a watch::Sender<usize>);

impl<'a> Waiting<'a> {
    fn new(count: &'a watch::Sender<usize>) -> Self {
        count.send_modify(|count| *count += 1);
        Self(count)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

/// The writing thread's end of a [`ScrapeBody`].
struct Output {
    /// The sender is `None` after a failure, so that no later chunk can follow a lost one.
    sender: Option<mpsc::Sender<Option<Bytes>>>,
    runtime: Handle,
    waiting: watch::Receiver<usize>,
    blocked: Duration,
}

impl Output {
    fn write_scrape(
        mut self,
        uses_gzip: bool,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut chunks = BufWriter::with_capacity(CHUNK_SIZE, &mut self);
        if uses_gzip {
            let mut encoder = GzEncoder::new(&mut chunks, Compression::fast());
            write(&mut encoder)?;
            encoder.finish()?;
        } else {
            write(&mut chunks)?;
        }
        chunks.into_inner()?.send(None)
    }

    fn send(&mut self, chunk: Option<Bytes>) -> io::Result<()> {
        let sender = self.sender.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let started = Instant::now();
        let must_give_way = async {
            if let Some(left) = MAX_BLOCKED.checked_sub(self.blocked) {
                sleep(left).await;
            }
            let _ = self.waiting.wait_for(|count| *count > 0).await;
        };
        let is_sent = self.runtime.block_on(async {
            tokio::select! {
                biased;
                sent = sender.send(chunk) => sent.is_ok(),
                () = must_give_way => false,
            }
        });
        self.blocked += started.elapsed();
        self.sender = is_sent.then_some(sender);
        is_sent
            .then_some(())
            .ok_or(io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for Output {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.send(Some(Bytes::copy_from_slice(data)))?;
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The chunks of a scrape, and then `None`. Without that marker the body fails, so that a scraper
/// cannot mistake a part of the metrics for all of them.
pub(super) struct ScrapeBody(mpsc::Receiver<Option<Bytes>>);

impl Body for ScrapeBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Poll::Ready(match ready!(self.0.poll_recv(cx)) {
            Some(chunk) => chunk.map(|chunk| Ok(Frame::data(chunk))),
            None => Some(Err(io::ErrorKind::UnexpectedEof.into())),
        })
    }
}
