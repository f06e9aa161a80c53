//! What would become of a request, by the code that serves real ones. Nothing is sent or counted.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use http::header::LOCATION;
use http::{HeaderValue, Method, StatusCode};
use rustls::pki_types::CertificateDer;
use rustls::sign::CertifiedKey;

use super::actions::{self, LocalAction};
use super::connection::{DownstreamConnection, TrafficKind};
use super::context::RequestContext;
use super::failure::Failure;
use super::filters::{self, Next};
use super::identity::Identity;
use super::response_edits::{self, ResponseSource};
use super::routes::LocalRoute;
use super::variables::Variables;
use super::worker::Worker;
use super::{Listening, auth, body_filters, handshake, respond, routing, target, tls};
use crate::model::{Filter, HostPattern, TlsMode};
use crate::table::{Lookup, Miss, NextRoute, Route, Split, Table};
use crate::wire::{RequestHead, ResponseHead, http1};

/// Splits within splits multiply.
const MAX_OUTCOMES: usize = 256;

pub struct DryRunRequest {
    /// What the client asks for in its TLS handshake.
    pub server_name: String,
    /// As HTTP/1.1 has it.
    pub head: Bytes,
    pub client: IpAddr,
}

#[derive(Default)]
pub struct DryRun {
    /// `None` without TLS of ours, and for our self-signed certificate.
    pub certificate: Option<Arc<CertifiedKey>>,
    /// `None` if the listener's protocol decides.
    pub handling: Option<TlsMode>,
    /// The client is then taken to have a good one.
    pub asks_for_certificate: bool,
    /// The rule that matches, with its host unless it is the fallback.
    pub winner: Option<(Option<HostPattern>, Arc<Route>)>,
    pub misses: Vec<Miss>,
    /// One for each way that weights can send it.
    pub outcomes: Vec<DryRunOutcome>,
}

pub struct DryRunOutcome {
    pub chance: f64,
    pub steps: Vec<Step>,
    pub ending: Ending,
}

pub struct Step {
    pub route: Arc<Route>,
    /// Set if it was matched in another table, rather than being a share or an aide.
    pub rematched_on: Option<Option<HostPattern>>,
    /// The request before the first filter, and after each that it passed. Auth is taken to pass.
    pub heads: Vec<RequestHead>,
    /// The indexes of the branches that it did not take.
    pub untaken: Vec<usize>,
    /// The filter after those ended it.
    pub was_stopped: bool,
}

pub enum Ending {
    /// To the last step's backend, or to the host that it names. A stream has no head.
    Sent {
        head: Option<RequestHead>,
        /// By its session or its hash.
        pinned_to: Option<SocketAddr>,
    },
    Answered {
        status: StatusCode,
        location: Option<HeaderValue>,
    },
    Failed {
        /// A stream is only closed.
        status: Option<StatusCode>,
        reason: &'static str,
        message: String,
    },
}

impl Listening {
    pub fn dry_run(&self, request: &DryRunRequest) -> DryRun {
        let mut result = DryRun::default();
        let mut scripts = vec![Vec::new()];
        while let Some(script) = scripts.pop()
            && result.outcomes.len() < MAX_OUTCOMES
        {
            // Afresh, or one run would use up the next one's rate limit.
            let client = self.connect(request, &mut result);
            let mut run = DryRunState {
                context: RequestContext::unstamped(&client),
                head: RequestHead::default(),
                client,
                script: &script,
                choices_made: 0,
                open_choices: Vec::new(),
                chance: 1.0,
                steps: Vec::new(),
            };
            let ended = run.play(request, &self.table(), &mut result);
            let longer = run
                .open_choices
                .iter()
                .rev()
                .map(|&choice| [&script[..], &[choice]].concat());
            scripts.extend(longer);
            if run.open_choices.is_empty() {
                let ending = ended.unwrap_or_else(|failure| run.failed(failure));
                result.outcomes.push(DryRunOutcome {
                    chance: run.chance,
                    steps: run.steps,
                    ending,
                });
            }
        }
        result
    }

    fn connect(&self, request: &DryRunRequest, result: &mut DryRun) -> DownstreamConnection {
        let (worker, listener) = (
            Worker::for_dry_run(self.limits.clone()),
            self.shared_listener.localise(&self.limits),
        );
        let mut client = DownstreamConnection::of(&worker, Rc::new(listener), request.client);
        if client.is_tls() {
            let (handling, policy) = handshake::apply_sni_config(&mut client, &request.server_name);
            (result.handling, result.asks_for_certificate) = (handling, policy.is_some());
            client.identity = policy.and_then(|policy| {
                Identity::new(&[CertificateDer::from(Vec::new())], policy, true)
            });
            if !matches!(handling, Some(TlsMode::Passthrough | TlsMode::Refuse)) {
                result.certificate =
                    tls::certificate_for(&request.server_name, &self.table(), |_| true).cloned();
            }
        }
        client
    }
}

struct DryRunState<'a> {
    client: DownstreamConnection,
    head: RequestHead,
    context: RequestContext,
    /// The share to take at each split that its weights decide.
    script: &'a [usize],
    choices_made: usize,
    /// Those of the first such split past the end of the script.
    open_choices: Vec<usize>,
    chance: f64,
    steps: Vec<Step>,
}

impl DryRunState<'_> {
    fn play(
        &mut self,
        request: &DryRunRequest,
        table: &Table,
        result: &mut DryRun,
    ) -> Result<Ending, Failure> {
        let (mut route, mut rematched_on) = (self.enter(request, table, result)?, None);
        for _ in 0..routing::MAX_ROUTES {
            let next = self.filter(&route, rematched_on.take())?;
            route = match (next, route.next_route()) {
                (Next::Proceed, Some(NextRoute::Split(split))) => self.take_share(split)?,
                (Next::Proceed, Some(NextRoute::Table(table))) => {
                    let (table, host) =
                        (table.load(), self.context.filter_state().matched_as.take());
                    rematched_on =
                        Some(self.look_up(host.as_deref(), |lookup| table.misses(lookup).0)?);
                    routing::find(
                        &self.client,
                        &table,
                        &self.head,
                        &self.context.client_info,
                        host.as_deref(),
                    )?
                }
                _ => return self.end(next, &route),
            };
        }
        Err(Failure::Loop)
    }

    fn enter(
        &mut self,
        request: &DryRunRequest,
        table: &Table,
        result: &mut DryRun,
    ) -> Result<Rc<LocalRoute>, Failure> {
        let survey = |lookup: &Lookup<'_>| {
            if self.script.is_empty() {
                let (host, misses) = table.misses(lookup);
                (result.winner, result.misses) = (
                    table.route(lookup).map(|route| (host, route.clone())),
                    misses,
                );
            }
        };
        if self.client.traffic != TrafficKind::Http {
            routing::with_stream_lookup(&self.client, survey);
            return routing::find_for_stream(&self.client).ok_or(Failure::NoRoute);
        }
        if request.head.len() > self.client.limits().max_head_size {
            return Err(Failure::HeadTooLarge);
        }
        self.head = http1::read_request(&request.head).map_err(Failure::from_client)?;
        self.context = RequestContext::start(&self.client, &mut self.head);
        target::normalise(&mut self.head, &self.client.listener().http_options)?;
        self.look_up(None, survey)?;
        routing::find(
            &self.client,
            table,
            &self.head,
            &self.context.client_info,
            None,
        )
    }

    fn look_up<T>(
        &self,
        matched_as: Option<&str>,
        read: impl FnOnce(&Lookup<'_>) -> T,
    ) -> Result<T, Failure> {
        let http_options = &self.client.listener().http_options;
        let host = target::host_name(&self.head, http_options.host_port)?;
        Ok(routing::with_lookup(
            matched_as.unwrap_or(&host),
            &self.head,
            http_options,
            |_, lookup| read(lookup),
        ))
    }

    fn filter(
        &mut self,
        route: &Rc<LocalRoute>,
        rematched_on: Option<Option<HostPattern>>,
    ) -> Result<Next, Failure> {
        self.context.route = Some(route.clone());
        let (mut heads, mut next) = (vec![self.head.clone()], Ok(Next::Proceed));
        let mut untaken = Vec::new();
        for (index, filter) in route.filters().iter().enumerate() {
            let applied = filters::apply_one(
                (route, index),
                &self.client,
                &mut self.head,
                &mut self.context,
            );
            untaken.extend((applied == Ok(None)).then_some(index));
            next = applied.map(|next| next.unwrap_or(Next::Proceed));
            if let Filter::Authenticate(check) = filter {
                auth::remove_claims(check, &mut self.head);
                auth::remove_password(check, &mut self.head);
                next = Ok(Next::Proceed);
            }
            if next != Ok(Next::Proceed) {
                break;
            }
            heads.push(self.head.clone());
        }
        let was_stopped = next != Ok(Next::Proceed);
        self.steps.push(Step {
            route: route.route.clone(),
            rematched_on,
            heads,
            untaken,
            was_stopped,
        });
        next
    }

    fn take_share(&mut self, split: &Split) -> Result<Rc<LocalRoute>, Failure> {
        let by_weight = || {
            let Some(&choice) = self.script.get(self.choices_made) else {
                let shares = split.fractions().enumerate();
                self.open_choices
                    .extend(shares.filter_map(|(index, (part, _))| (part > 0.0).then_some(index)));
                return None;
            };
            let (part, share) = split.fractions().nth(choice)?;
            (self.choices_made, self.chance) = (self.choices_made + 1, self.chance * part);
            Some(share)
        };
        let share =
            routing::choose_share(self.context.filter_state(), split, &self.client, by_weight);
        Ok(self
            .client
            .worker
            .routes
            .get(share.ok_or(Failure::RuleRefused)?))
    }

    fn end(&mut self, next: Next, route: &LocalRoute) -> Result<Ending, Failure> {
        let is_http = self.client.traffic == TrafficKind::Http;
        if let (Next::Proceed, Some(pool)) = (next, &route.pool)
            && self.head.method != Method::CONNECT
        {
            if pool.is_empty() {
                return self.stand_in();
            }
            let pinned_to = self
                .context
                .filter_state()
                .endpoint_in(pool)
                .map(|endpoint| endpoint.address);
            return Ok(Ending::Sent {
                head: is_http.then(|| self.head.clone()),
                pinned_to,
            });
        }
        if !is_http {
            return Err(Failure::RuleRefused);
        }
        let mut response = ResponseHead::default();
        match actions::choose(next, route, &self.head.method)? {
            LocalAction::Resolve { .. } => {
                let head = (self.head.method != Method::CONNECT).then(|| self.head.clone());
                return Ok(Ending::Sent {
                    head,
                    pinned_to: None,
                });
            }
            LocalAction::Respond(status, _) => response.status = status,
            LocalAction::Redirect(redirect) => {
                let url = respond::location(
                    &self.client,
                    &self.head,
                    self.context.client_info.used_tls,
                    &redirect,
                )?;
                response
                    .headers
                    .extend(url.try_into().ok().map(|url| (LOCATION, url)));
                response.status = redirect.status;
            }
        }
        response_edits::apply(
            Variables::new(&self.client, &self.head, &self.context),
            ResponseSource::Rule,
            &mut response,
        );
        Ok(Ending::Answered {
            status: response.status,
            location: response.headers.remove(LOCATION),
        })
    }

    /// For a backend without endpoints.
    fn stand_in(&mut self) -> Result<Ending, Failure> {
        let pages = self
            .context
            .filter_state()
            .body_filters()
            .error_pages
            .take();
        let (pages, subrequest_route) = pages
            .filter(|(pages, subrequest_route)| {
                pages.stands_in
                    && subrequest_route
                        .pool
                        .as_ref()
                        .is_some_and(|pool| !pool.is_empty())
            })
            .ok_or(Failure::NoEndpoint)?;
        let variables = Variables::new(&self.client, &self.head, &self.context);
        let head =
            body_filters::error_page_request(&pages, StatusCode::SERVICE_UNAVAILABLE, variables);
        self.filter(&subrequest_route, None)?;
        Ok(Ending::Sent {
            head: Some(head),
            pinned_to: None,
        })
    }

    fn failed(&self, failure: Failure) -> Ending {
        let (status, reason) = failure.describe(&self.client.listener().http_options);
        let status = (self.client.traffic == TrafficKind::Http).then_some(status);
        let message = match (failure, failure.detail()) {
            (Failure::NoRoute, _) if status.is_none() => "no rule takes it".to_owned(),
            (Failure::Forbidden(_), Some(detail)) => format!("{failure}: {detail}"),
            _ => failure.to_string(),
        };
        Ending::Failed {
            status,
            reason,
            message,
        }
    }
}
