//! What one request adds to the counts of a revision that is being rolled out.

use std::rc::Rc;
use std::time::Duration;

use super::RequestContext;
use crate::model::Measurement;
use crate::proxy::worker::routes::LocalRoute;

pub(crate) struct MeasuredRequest {
    /// The route that has the filter.
    route: Rc<LocalRoute>,
    slow_after: Option<Duration>,
    /// The time from the start of the request until the revision could have had all of it. Filters
    /// and a slow client use up this time, so it does not count against the revision.
    sent: Option<Duration>,
}

impl RequestContext {
    pub(crate) fn begin_measurement(&mut self, measurement: &Measurement, has_body: bool) {
        let sent = (!has_body).then(|| self.started.elapsed());
        self.filter_state().measured = self.route.clone().map(|route| {
            Box::new(MeasuredRequest {
                route,
                slow_after: measurement.slow_after,
                sent,
            })
        });
    }

    #[inline]
    pub(crate) fn note_end_of_upload(&mut self) {
        if let Some(measured) = (self.filter_state.as_mut()).and_then(|one| one.measured.as_mut()) {
            measured.sent.get_or_insert_with(|| self.started.elapsed());
        }
    }
}

impl MeasuredRequest {
    /// Call this after the request has ended.
    #[cold]
    pub(super) fn record(&self, context: &RequestContext, worker: usize) {
        let filter_refs = self.route.route.filter_refs.as_ref();
        if let Some(metrics) = filter_refs.and_then(|all| all.revision.as_ref()) {
            let is_error = context.outcome.is_server_error();
            metrics.record(worker, is_error, self.is_slow(context));
        }
    }

    fn is_slow(&self, context: &RequestContext) -> Option<bool> {
        let limit = self.slow_after?;
        match (context.response_delay, self.sent) {
            (Some(delay), Some(sent)) => Some(delay.saturating_sub(sent) > limit),
            (Some(_), None) => Some(false),
            // A request that ended early without a response might have been slow or not.
            (None, sent) => {
                (context.outcome.duration.saturating_sub(sent?) > limit).then_some(true)
            }
        }
    }
}
