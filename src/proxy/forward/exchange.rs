//! One attempt at a request. The request body and the response are relayed at the same time.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::{StatusCode, Version};
use tokio::time::Instant;

use super::replay::Replay;
use super::trailers::FilteredBody;
use super::{accel, retry};
use crate::proxy::context::RequestContext;
use crate::proxy::context::connection::DownstreamConnection;
use crate::proxy::context::variables::Variables;
use crate::proxy::error::failure::Failure;
use crate::proxy::filter::response_phase;
use crate::proxy::filter::response_phase::ResponseSource;
use crate::proxy::worker::routes::LocalRoute;
use crate::proxy::worker::timeouts::Timeouts;
use crate::upstream::BlockedTransfer;
use crate::wire::http1::NameCase;
use crate::wire::{
    BodyReader, BodyWriter, Error, Relay, RelayError, RequestHead, ResponseHead, ResponseReader,
    ResponseWriter, Timer, grpc_status,
};

const MAX_INTERIM_RESPONSES: u8 = 64;

/// The client's side of a request, which lasts through every attempt.
pub(crate) struct DownstreamRequest<'a, R, W> {
    pub(crate) client: &'a DownstreamConnection,
    pub(crate) timeouts: &'a Timeouts,
    pub(crate) head: &'a RequestHead,
    pub(crate) body: Replay<'a, R>,
    pub(crate) response: &'a mut W,
    pub(crate) timer: &'a mut Timer,
    pub(crate) context: RequestContext,
    /// The deadline is set once the request has ended, if the rule has a total timeout.
    pub(crate) deadline: Option<Instant>,
}

impl<'a, R: BodyReader, W> DownstreamRequest<'a, R, W> {
    #[inline(always)]
    pub(crate) fn new(
        client: &'a DownstreamConnection,
        route: Option<&'a LocalRoute>,
        head: &'a RequestHead,
        body: &'a mut R,
        response: &'a mut W,
        timer: &'a mut Timer,
        context: RequestContext,
    ) -> Self {
        let with_options = route.and_then(|route| route.timeouts.as_deref());
        let timeouts = with_options.unwrap_or(&client.worker.routes.timeouts);
        Self {
            client,
            timeouts,
            head,
            body: Replay::new(body, head.content_length),
            response,
            timer,
            deadline: (timeouts.total_timeout.filter(|_| !head.has_body))
                .map(|total| context.started + total),
            context,
        }
    }
}

pub(crate) enum ExchangeEnd {
    Complete,
    /// The client has been sent a 101.
    Switched,
}

pub(crate) struct Exchange {
    /// The relay is `None` once the upload has ended.
    upload: Option<Relay>,
    /// The relay is `None` until the final response headers arrive.
    download: Option<Relay>,
    is_grpc: bool,
    is_response_complete: bool,
    interim_responses: u8,
    last_progress: Instant,
    deadline: Option<Instant>,
    blocked: Option<BlockedTransfer>,
}

impl Exchange {
    pub(crate) fn new(
        downstream: &mut DownstreamRequest<'_, impl BodyReader, impl ResponseWriter>,
        backend: Version,
    ) -> Result<Self, Failure> {
        if downstream.head.expects_continue && downstream.body.bytes_read == 0 {
            downstream
                .response
                .push_head(ResponseHead::new(StatusCode::CONTINUE))
                .map_err(Failure::from_client)?;
        }
        Ok(Self {
            upload: Some(Relay::new(downstream.head.has_body)),
            download: None,
            is_grpc: backend == Version::HTTP_2 && downstream.head.is_grpc(),
            is_response_complete: false,
            interim_responses: 0,
            last_progress: Instant::now(),
            deadline: None,
            blocked: None,
        })
    }

    pub(crate) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        downstream: &mut DownstreamRequest<'_, impl BodyReader, impl ResponseWriter>,
        to_backend: &mut impl BodyWriter,
        from_backend: &mut impl ResponseReader,
    ) -> Poll<Result<ExchangeEnd, Failure>> {
        let before = self.progress(&downstream.context);
        let uploaded = self.poll_upload(cx, downstream, to_backend);
        if !self.is_response_complete {
            uploaded?;
            match self.poll_download(cx, downstream, from_backend)? {
                Poll::Pending => {}
                // A backend may accept a request early and go on reading it. A new protocol begins
                // only after the request's body.
                Poll::Ready(_)
                    if self.upload.is_some() && downstream.context.outcome.status < 300 =>
                {
                    self.is_response_complete = true
                }
                Poll::Ready(ended) => return Poll::Ready(Ok(ended)),
            }
        } else if uploaded.is_err() || self.upload.is_none() {
            let status = downstream.context.outcome.status;
            return Poll::Ready(match status == StatusCode::SWITCHING_PROTOCOLS {
                true => uploaded.map(|()| ExchangeEnd::Switched),
                false => Ok(ExchangeEnd::Complete),
            });
        } else if let Poll::Ready(cause @ (Error::Overloaded | Error::Stopped)) =
            downstream.response.poll_closed(cx)
        {
            return Poll::Ready(Err(Failure::from_client(cause)));
        }
        if self.progress(&downstream.context) != before {
            self.last_progress = Instant::now();
        }
        if self.upload.is_some() || self.download.is_some() {
            self.count_if_blocked(downstream.client, &downstream.context);
        }
        let (limit, mut failure) = self.time_limit(downstream);
        let mut expiry = self.last_progress + limit;
        if downstream.timeouts.has_deadline {
            if let Some(deadline) = self.deadline(downstream).filter(|end| *end < expiry) {
                (expiry, failure) = (deadline, Failure::ResponseTimeout);
            }
            if let Some(deadline) = self.upload_deadline(downstream).filter(|end| *end < expiry) {
                (expiry, failure) = (deadline, Failure::ClientTimeout);
            }
        }
        ready!(downstream.timer.poll_until(cx, expiry));
        Poll::Ready(if self.is_response_complete {
            Ok(ExchangeEnd::Complete)
        } else {
            Err(failure)
        })
    }

    /// A relay that waits for its writer holds data, which counts against the route's Service.
    fn count_if_blocked(&mut self, client: &DownstreamConnection, context: &RequestContext) {
        let is_blocked = (self.upload.iter().chain(&self.download)).any(|one| !one.awaits_reader);
        if is_blocked != self.blocked.is_some() {
            let pool = context.route.as_ref().and_then(|route| route.pool.as_ref());
            self.blocked = (pool.filter(|_| is_blocked)).map(|pool| client.note_blocked(pool));
        }
    }

    /// The total timeout and the attempt timeout both start when the request has ended.
    #[cold]
    fn deadline(
        &mut self,
        downstream: &mut DownstreamRequest<'_, impl BodyReader, impl ResponseWriter>,
    ) -> Option<Instant> {
        if self.deadline.is_none() && self.upload.is_none() {
            let (timeouts, now) = (downstream.timeouts, self.last_progress);
            let from_now = |limit: Option<Duration>| Some(now + limit?);
            let spent = downstream.context.filter_wait_time();
            let state = downstream.context.filter_state.as_ref();
            let left = timeouts
                .total_timeout
                .filter(|_| !state.is_some_and(|state| state.ignores_total_timeout))
                .map(|total| total.saturating_sub(spent));
            downstream.deadline = downstream.deadline.or(from_now(left));
            let ends = [downstream.deadline, from_now(timeouts.attempt_timeout)];
            self.deadline = ends.into_iter().flatten().min();
        }
        match self.download.is_some() && downstream.timeouts.attempt_ends_at_headers {
            true => downstream.deadline,
            false => self.deadline,
        }
    }

    /// The deadline applies only while the proxy waits for the client, so that a backend that reads
    /// slowly does not fail a request which the client has already sent.
    fn upload_deadline<R, W>(&self, downstream: &DownstreamRequest<'_, R, W>) -> Option<Instant> {
        let limit = downstream.timeouts.upload_timeout?;
        (self.upload.as_ref()?.awaits_reader && self.download.is_none())
            .then(|| downstream.context.started + limit)
    }

    fn poll_upload(
        &mut self,
        cx: &mut Context<'_>,
        downstream: &mut DownstreamRequest<'_, impl BodyReader, impl ResponseWriter>,
        to_backend: &mut impl BodyWriter,
    ) -> Result<(), Failure> {
        let Some(upload) = &mut self.upload else {
            return Ok(());
        };
        let mut body = FilteredBody {
            body: &mut downstream.body,
            variables: Variables::new(downstream.client, downstream.head, &downstream.context),
        };
        let polled = upload.poll(cx, &mut body, to_backend);
        downstream.context.outcome.bytes_received = downstream.body.bytes_read;
        match polled {
            Poll::Pending => {}
            Poll::Ready(Err(
                RelayError::Read(cause) | RelayError::Write(cause @ Error::Malformed(_)),
            )) => {
                return Err(Failure::from_client(cause));
            }
            // A backend that stops reading may have responded already, so the response decides the
            // result.
            Poll::Ready(Ok(()) | Err(RelayError::Write(_))) => {
                self.upload = None;
                downstream.context.note_end_of_upload();
            }
        }
        Ok(())
    }

    fn poll_download(
        &mut self,
        cx: &mut Context<'_>,
        downstream: &mut DownstreamRequest<'_, impl BodyReader, impl ResponseWriter>,
        from_backend: &mut impl ResponseReader,
    ) -> Poll<Result<ExchangeEnd, Failure>> {
        let download = loop {
            if let Some(download) = &mut self.download {
                break download;
            }
            let Poll::Ready(head) = from_backend.poll_head(cx) else {
                ready!(downstream.response.poll_flush(cx)).map_err(Failure::from_client)?;
                return downstream
                    .response
                    .poll_closed(cx)
                    .map(|cause| Err(Failure::from_client(cause)));
            };
            self.forward_response_head(head.map_err(Failure::Backend)?, downstream)?;
        };
        let polled = download.poll(cx, from_backend, downstream.response);
        let outcome = &mut downstream.context.outcome;
        outcome.bytes_sent = download.bytes;
        outcome.grpc_status = download.grpc_status;
        Poll::Ready(match ready!(polled) {
            Ok(()) if outcome.status == StatusCode::SWITCHING_PROTOCOLS => {
                Ok(ExchangeEnd::Switched)
            }
            Ok(()) => Ok(ExchangeEnd::Complete),
            Err(RelayError::Read(cause) | RelayError::Write(cause @ Error::Malformed(_))) => {
                Err(Failure::Backend(cause))
            }
            Err(RelayError::Write(cause)) => Err(Failure::from_client(cause)),
        })
    }

    fn forward_response_head(
        &mut self,
        mut head: ResponseHead,
        downstream: &mut DownstreamRequest<'_, impl BodyReader, impl ResponseWriter>,
    ) -> Result<(), Failure> {
        let malformed = |fault| Err(Failure::Backend(Error::Malformed(fault)));
        if let Some(endpoint) = &downstream.context.endpoint {
            endpoint.waiting.end();
        }
        if let Some(status) = retry::retriable_status(&head, downstream) {
            return Err(Failure::RetriableStatus(status));
        }
        downstream.body.commit();
        let http_options = &downstream.client.listener().http_options;
        if !http_options.keeps_header_case {
            head.name_case = NameCase::default();
        }
        if head.is_interim() {
            self.interim_responses += 1;
            if self.interim_responses > MAX_INTERIM_RESPONSES {
                return malformed("too many interim responses");
            }
            // The proxy has already sent its own 100 Continue.
            if head.status == StatusCode::CONTINUE {
                return Ok(());
            }
            if http_options.obeys_accel_headers {
                accel::take(&mut head, &mut downstream.context)?;
            }
            if let Some(filter_state) = &downstream.context.filter_state {
                response_phase::remove_reserved_cookies(filter_state, &mut head);
            }
        } else {
            if head.status == StatusCode::SWITCHING_PROTOCOLS
                && (downstream.head.upgrade.is_none() || head.upgrade.is_none())
            {
                return malformed("a protocol switch that was not asked for");
            }
            let worker = &downstream.client.worker;
            let context = &mut downstream.context;
            if (worker.generated_headers).set_date_and_server(&mut head.headers, http_options) {
                accel::take(&mut head, context)?;
            }
            context.outcome.status = head.status.as_u16();
            let is_timed = worker.access_log.is_some() || context.filter_state.is_some();
            context.response_delay = is_timed.then(|| context.started.elapsed());
            response_phase::apply(
                Variables::new(downstream.client, downstream.head, context),
                ResponseSource::Backend,
                &mut head,
            );
            let download = self.download.insert(Relay::new(head.has_body));
            if self.is_grpc {
                download.grpc_status = grpc_status(&head.headers);
            }
        }
        downstream
            .response
            .push_head(head)
            .map_err(Failure::from_client)
    }

    /// The value changes whenever headers or data are relayed.
    fn progress(&self, context: &RequestContext) -> u64 {
        let heads = u64::from(self.interim_responses) + u64::from(context.has_responded());
        heads + context.outcome.bytes_received + context.outcome.bytes_sent
    }

    /// The idle timeout for the current state, and the failure to report when it expires.
    fn time_limit(
        &self,
        downstream: &DownstreamRequest<'_, impl BodyReader, impl ResponseWriter>,
    ) -> (Duration, Failure) {
        let limits = downstream.client.limits();
        if self.is_response_complete {
            (limits.stall_timeout, Failure::ClientTimeout)
        } else if self.download.is_some() || self.is_grpc {
            // A gRPC stream sends no headers until its first message, and the client enforces the
            // deadline.
            (
                downstream.timeouts.stream_idle_timeout,
                Failure::IdleTimeout,
            )
        } else if let Some(upload) = &self.upload {
            match upload.awaits_reader {
                true => (limits.stall_timeout, Failure::ClientTimeout),
                false => (downstream.timeouts.send_timeout, Failure::ResponseTimeout),
            }
        } else {
            (downstream.timeouts.reply_timeout, Failure::ResponseTimeout)
        }
    }
}
