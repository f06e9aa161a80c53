//! The paths of Envoy's admin port that probes, scrapers and `preStop` hooks use.

use http::{Method, Request, Response, StatusCode, Uri};
use tokio::sync::mpsc;

use super::{Stage, method_not_allowed, text};

pub(crate) struct EnvoyPaths {
    pub(crate) drains: mpsc::Sender<DrainRequest>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct DrainRequest {
    pub(crate) is_graceful: bool,
    pub(crate) is_inbound_only: bool,
    pub(crate) keeps_listening: bool,
}

pub(super) fn is_stats(uri: &Uri) -> bool {
    let mut parameters = uri.query().unwrap_or_default().split('&');
    match uri.path() {
        "/stats/prometheus" => true,
        "/stats" => parameters.any(|parameter| parameter == "format=prometheus"),
        _ => false,
    }
}

impl EnvoyPaths {
    pub(super) fn respond<B>(
        &self,
        request: &Request<B>,
        stage: Stage,
    ) -> Option<Response<String>> {
        let query = request.uri().query().unwrap_or_default();
        let parameters = query.split('&').filter(|parameter| !parameter.is_empty());
        Some(match request.uri().path() {
            "/ready" => match stage {
                Stage::Starting => text(StatusCode::SERVICE_UNAVAILABLE, "INITIALIZING\n"),
                Stage::Ready => text(StatusCode::OK, "LIVE\n"),
                Stage::Draining => text(StatusCode::SERVICE_UNAVAILABLE, "DRAINING\n"),
            },
            "/drain_listeners" if request.method() == Method::POST => self.drain(parameters),
            "/drain_listeners" => method_not_allowed("POST", "this needs POST\n"),
            _ => return None,
        })
    }

    fn drain<'a>(&self, parameters: impl Iterator<Item = &'a str>) -> Response<String> {
        let mut drain = DrainRequest::default();
        for parameter in parameters {
            // Envoy ignores the parameter's value.
            match parameter.split('=').next() {
                Some("graceful") => drain.is_graceful = true,
                Some("inboundonly") => drain.is_inbound_only = true,
                Some("skip_exit") => drain.keeps_listening = true,
                _ => {}
            }
        }
        if drain.keeps_listening && !drain.is_graceful {
            return text(StatusCode::BAD_REQUEST, "skip_exit needs graceful\n");
        }
        match self.drains.try_send(drain) {
            Ok(()) => text(StatusCode::OK, "OK\n"),
            Err(_) => text(StatusCode::SERVICE_UNAVAILABLE, "busy; try again\n"),
        }
    }
}
