//! What would become of a request, by the code that serves real ones. Nothing is sent or counted.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use http::header::LOCATION;
use http::{HeaderValue, Method, StatusCode};
use rustls::pki_types::CertificateDer;
use rustls::sign::CertifiedKey;

use super::actions::{self, Act};
use super::connection::{Client, Traffic};
use super::facts::Facts;
use super::failure::Failure;
use super::filters::{self, Next};
use super::identity::Identity;
use super::record::Record;
use super::reply_edits::{self, Author};
use super::routes::LocalRoute;
use super::worker::Worker;
use super::{Listening, auth, care, handshake, respond, routing, target, tls};
use crate::model::{Filter, Handling, HostPattern};
use crate::table::{Lookup, Miss, Onward, Route, Split, Table};
use crate::wire::{ReplyHead, RequestHead, http1};

/// Splits within splits multiply.
const MAX_COURSES: usize = 256;

pub struct Question {
    /// What the client asks for in its TLS handshake.
    pub server_name: String,
    /// As HTTP/1.1 has it.
    pub head: Bytes,
    pub client: IpAddr,
}

#[derive(Default)]
pub struct Rehearsal {
    /// `None` without TLS of ours, and for our self-signed certificate.
    pub certificate: Option<Arc<CertifiedKey>>,
    /// `None` if the listener's protocol decides.
    pub handling: Option<Handling>,
    /// The client is then taken to have a good one.
    pub asks_for_certificate: bool,
    /// The rule that matches, with its host unless it is the fallback.
    pub winner: Option<(Option<HostPattern>, Arc<Route>)>,
    pub misses: Vec<Miss>,
    /// One for each way that weights can send it.
    pub courses: Vec<Course>,
}

pub struct Course {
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
    pub fn rehearse(&self, question: &Question) -> Rehearsal {
        let mut rehearsal = Rehearsal::default();
        let mut scripts = vec![Vec::new()];
        while let Some(script) = scripts.pop()
            && rehearsal.courses.len() < MAX_COURSES
        {
            // Afresh, or one run would use up the next one's rate limit.
            let client = self.connect(question, &mut rehearsal);
            let mut run = Run {
                record: Record::unstamped(&client),
                head: RequestHead::default(),
                client,
                script: &script,
                dealt: 0,
                open_choices: Vec::new(),
                chance: 1.0,
                steps: Vec::new(),
            };
            let ended = run.play(question, &self.table(), &mut rehearsal);
            let longer = run
                .open_choices
                .iter()
                .rev()
                .map(|&choice| [&script[..], &[choice]].concat());
            scripts.extend(longer);
            if run.open_choices.is_empty() {
                let ending = ended.unwrap_or_else(|failure| run.failed(failure));
                rehearsal.courses.push(Course {
                    chance: run.chance,
                    steps: run.steps,
                    ending,
                });
            }
        }
        rehearsal
    }

    fn connect(&self, question: &Question, rehearsal: &mut Rehearsal) -> Client {
        let (worker, listener) = (
            Worker::for_rehearsal(self.limits.clone()),
            self.setup.localise(&self.limits),
        );
        let mut client = Client::of(&worker, Rc::new(listener), question.client);
        if client.is_tls() {
            let (handling, policy) = handshake::receive(&mut client, &question.server_name);
            (rehearsal.handling, rehearsal.asks_for_certificate) = (handling, policy.is_some());
            client.identity = policy.and_then(|policy| {
                Identity::new(&[CertificateDer::from(Vec::new())], policy, true)
            });
            if !matches!(handling, Some(Handling::Passthrough | Handling::Refuse)) {
                rehearsal.certificate =
                    tls::certificate_for(&question.server_name, &self.table(), |_| true).cloned();
            }
        }
        client
    }
}

struct Run<'a> {
    client: Client,
    head: RequestHead,
    record: Record,
    /// The share to take at each split that its weights decide.
    script: &'a [usize],
    dealt: usize,
    /// Those of the first such split past the end of the script.
    open_choices: Vec<usize>,
    chance: f64,
    steps: Vec<Step>,
}

impl Run<'_> {
    fn play(
        &mut self,
        question: &Question,
        table: &Table,
        rehearsal: &mut Rehearsal,
    ) -> Result<Ending, Failure> {
        let (mut route, mut rematched_on) = (self.enter(question, table, rehearsal)?, None);
        for _ in 0..routing::MAX_ROUTES {
            let next = self.filter(&route, rematched_on.take())?;
            route = match (next, route.onward()) {
                (Next::Proceed, Some(Onward::Split(split))) => self.take_share(split)?,
                (Next::Proceed, Some(Onward::Table(table))) => {
                    let (table, host) = (table.load(), self.record.marks().matched_as.take());
                    rematched_on =
                        Some(self.look_up(host.as_deref(), |lookup| table.misses(lookup).0)?);
                    routing::find(
                        &self.client,
                        &table,
                        &self.head,
                        &self.record.sender,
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
        question: &Question,
        table: &Table,
        rehearsal: &mut Rehearsal,
    ) -> Result<Rc<LocalRoute>, Failure> {
        let survey = |lookup: &Lookup<'_>| {
            if self.script.is_empty() {
                let (host, misses) = table.misses(lookup);
                (rehearsal.winner, rehearsal.misses) = (
                    table.route(lookup).map(|route| (host, route.clone())),
                    misses,
                );
            }
        };
        if self.client.traffic != Traffic::Http {
            routing::with_stream_lookup(&self.client, survey);
            return routing::find_for_stream(&self.client).ok_or(Failure::NoRoute);
        }
        if question.head.len() > self.client.limits().max_head_size {
            return Err(Failure::HeadTooLarge);
        }
        self.head = http1::read_request(&question.head).map_err(Failure::from_client)?;
        self.record = Record::start(&self.client, &mut self.head);
        target::normalise(&mut self.head, &self.client.listener().manners)?;
        self.look_up(None, survey)?;
        routing::find(&self.client, table, &self.head, &self.record.sender, None)
    }

    fn look_up<T>(
        &self,
        matched_as: Option<&str>,
        read: impl FnOnce(&Lookup<'_>) -> T,
    ) -> Result<T, Failure> {
        let manners = &self.client.listener().manners;
        let host = target::host_name(&self.head, manners.host_port)?;
        Ok(routing::with_lookup(
            matched_as.unwrap_or(&host),
            &self.head,
            manners,
            |_, lookup| read(lookup),
        ))
    }

    fn filter(
        &mut self,
        route: &Rc<LocalRoute>,
        rematched_on: Option<Option<HostPattern>>,
    ) -> Result<Next, Failure> {
        self.record.route = Some(route.clone());
        let (mut heads, mut next) = (vec![self.head.clone()], Ok(Next::Proceed));
        let mut untaken = Vec::new();
        for (index, filter) in route.filters().iter().enumerate() {
            let applied = filters::apply_one(
                (route, index),
                &self.client,
                &mut self.head,
                &mut self.record,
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
        let deal = || {
            let Some(&choice) = self.script.get(self.dealt) else {
                let shares = split.fractions().enumerate();
                self.open_choices
                    .extend(shares.filter_map(|(index, (part, _))| (part > 0.0).then_some(index)));
                return None;
            };
            let (part, share) = split.fractions().nth(choice)?;
            (self.dealt, self.chance) = (self.dealt + 1, self.chance * part);
            Some(share)
        };
        let share = routing::steer(self.record.marks(), split, &self.client, deal);
        Ok(self
            .client
            .worker
            .routes
            .get(share.ok_or(Failure::RuleRefused)?))
    }

    fn end(&mut self, next: Next, route: &LocalRoute) -> Result<Ending, Failure> {
        let is_http = self.client.traffic == Traffic::Http;
        if let (Next::Proceed, Some(pool)) = (next, &route.pool)
            && self.head.method != Method::CONNECT
        {
            if pool.is_empty() {
                return self.stand_in();
            }
            let pinned_to = self
                .record
                .marks()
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
        let mut reply = ReplyHead::default();
        match actions::choose(next, route, &self.head.method)? {
            Act::Resolve { .. } => {
                let head = (self.head.method != Method::CONNECT).then(|| self.head.clone());
                return Ok(Ending::Sent {
                    head,
                    pinned_to: None,
                });
            }
            Act::Answer(status, _) => reply.status = status,
            Act::Redirect(redirect) => {
                let url = respond::location(
                    &self.client,
                    &self.head,
                    self.record.sender.used_tls,
                    &redirect,
                )?;
                reply
                    .headers
                    .extend(url.try_into().ok().map(|url| (LOCATION, url)));
                reply.status = redirect.status;
            }
        }
        reply_edits::apply(
            Facts::new(&self.client, &self.head, &self.record),
            Author::Rule,
            &mut reply,
        );
        Ok(Ending::Answered {
            status: reply.status,
            location: reply.headers.remove(LOCATION),
        })
    }

    /// For a backend without endpoints.
    fn stand_in(&mut self) -> Result<Ending, Failure> {
        let pages = self.record.marks().care().error_pages.take();
        let (pages, aide) = pages
            .filter(|(pages, aide)| {
                pages.stands_in && aide.pool.as_ref().is_some_and(|pool| !pool.is_empty())
            })
            .ok_or(Failure::NoEndpoint)?;
        let facts = Facts::new(&self.client, &self.head, &self.record);
        let head = care::told_of_error(&pages, StatusCode::SERVICE_UNAVAILABLE, facts);
        self.filter(&aide, None)?;
        Ok(Ending::Sent {
            head: Some(head),
            pinned_to: None,
        })
    }

    fn failed(&self, failure: Failure) -> Ending {
        let (status, reason) = failure.describe(&self.client.listener().manners);
        let status = (self.client.traffic == Traffic::Http).then_some(status);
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
