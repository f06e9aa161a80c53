//! Follows one request through a host's rules and filters, and records each test that it meets.

use std::ptr;

use http::{HeaderName, Method, StatusCode};
use percent_encoding::percent_decode_str;

use super::outcome::{Ending, Outcome, Share};
use super::request::{Decisions, Part, RequestTest, ValueTest};
use super::view::{Rules, View};
use crate::inspect::words;
use crate::model::{
    Action, Authorization, AuthorizationRule, Branch, Condition, Delegation, Filter, IpAccessList,
    Name, Policy, Redirect, RedirectPort, Search, Segment, Selection, SplitPreference, TargetMatch,
    Test, TlsMode, Variable, bytes_as_text, decoded_merged_path,
};
use crate::redact::is_secret_name;
use crate::table::Route;

/// The proxy's own limit on the routes that one request passes.
const MAX_ROUTES: u8 = 8;
const FORBIDDEN: Ending<'_> = Ending::Denied(Some(StatusCode::FORBIDDEN));

pub(super) fn evaluate<'a>(view: &View<'a>, decisions: &mut Decisions<'a, '_>) -> Outcome<'a> {
    let is_stream = view.is_stream();
    let trace = vec![
        view.listening.map_or(0, |one| ptr::from_ref(one).addr()),
        (view.tls.clients).map_or(0, |one| ptr::from_ref(&**one).addr()),
        view.tls.mode.map_or(0, |mode| mode as usize + 1),
    ];
    let mut evaluation = Evaluation {
        view,
        decisions,
        outcome: Outcome {
            trace,
            ..Outcome::default()
        },
    };
    let state = State {
        share: Share {
            fraction: 1.0,
            client_policy: view.tls.clients,
            is_stream,
            has_tls: view.has_tls(),
            redirect_controls_access: false,
            filters: Vec::new(),
            captures: Vec::new(),
            options: None,
            default_options: None,
            ending: Ending::NoConnection,
        },
        routes_passed: 0,
        matched_as: None,
        preference: None,
        variables: Vec::new(),
        policies: Vec::new(),
        delegation: None,
    };
    match view.listening.is_none() || view.tls.mode == Some(TlsMode::Refuse) {
        true => evaluation.end(state, Ending::NoConnection),
        false => evaluation.look_up(&view.rules, &view.host, state),
    }
    evaluation.outcome
}

struct Evaluation<'a, 'e, 'r> {
    view: &'e View<'a>,
    decisions: &'e mut Decisions<'a, 'r>,
    outcome: Outcome<'a>,
}

#[derive(Clone)]
struct State<'a> {
    share: Share<'a>,
    routes_passed: u8,
    matched_as: Option<&'a str>,
    preference: Option<u8>,
    /// The latest entry counts. `None` is a value that is not known here.
    variables: Vec<(&'a Name, Option<String>)>,
    policies: Vec<&'a Policy>,
    delegation: Option<&'a Delegation>,
}

impl State<'_> {
    /// After a delegation, a policy tests the rewritten request, and the delegate's own host too.
    /// Such a filter is compared by equality.
    fn tests_other_target(&self, filter: &Filter) -> bool {
        let Some(delegation) = self.delegation else {
            return false;
        };
        let is_rewritten = self.share.filters.iter().any(|one| one.is_rewrite());
        let differs = |target: &TargetMatch| {
            (is_rewritten && *target != TargetMatch::default())
                || (delegation.host.is_some() && !target.hosts.is_empty())
        };
        match filter {
            Filter::Policy(policy) if self.has_passed(policy) => {
                is_rewritten
                    && policy
                        .filters
                        .iter()
                        .any(|one| self.tests_other_target(one))
            }
            Filter::Policy(policy) => policy.exclusions.iter().any(|one| differs(one)),
            Filter::Authorize(all) => all.rules.iter().any(|rule| differs(&rule.target)),
            _ => false,
        }
    }

    fn has_passed(&self, policy: &Policy) -> bool {
        (self.policies.iter()).any(|one| one.name == policy.name && one.filters == policy.filters)
    }
}

/// What a conditional filter tests.
enum Subject {
    Known(String),
    Part(Part),
}

impl<'a, 'r> Evaluation<'a, '_, 'r> {
    fn path(&self) -> &'r str {
        match self.view.is_stream() {
            true => "/",
            false => &self.decisions.request.path,
        }
    }

    fn end(&mut self, state: State<'a>, ending: Ending<'a>) {
        let ending = match ending.by_status() {
            Ending::NotFound if state.share.is_stream => Ending::NoConnection,
            other => other,
        };
        self.outcome.shares.push(Share {
            redirect_controls_access: state.share.redirect_controls_access
                || (!self.view.has_tls() && ending.leads_to_https(&self.view.host)),
            ending,
            ..state.share
        });
    }

    fn branch(&mut self, is_taken: bool) -> bool {
        self.outcome.trace.push(is_taken.into());
        is_taken
    }

    fn look_up(&mut self, rules: &Rules<'a>, host: &str, state: State<'a>) {
        let path = self.path();
        let found = rules.candidates(path).find(|route| {
            let matches = !route.backtracks() || {
                let name = format!("the regex {}", route.rule.path.text().escape_debug());
                (self.decisions).test(RequestTest::Unknown(name, route.matches_path(path)))
            };
            matches && (route.rule.conditions.iter()).all(|one| self.holds(one, host))
        });
        let address = found.map_or(0, |route| ptr::from_ref(route).addr());
        self.outcome.trace.push(address);
        match found {
            Some(route) => {
                self.outcome.routes.push(route);
                self.follow(route, state);
            }
            None => self.end(state, Ending::NotFound),
        }
    }

    fn holds(&mut self, condition: &'a Condition, host: &str) -> bool {
        let is_stream = self.view.is_stream();
        let (part, test) = match condition {
            Condition::Host(test) => return test.accepts(Some(host.as_bytes())),
            Condition::Method(test) if is_stream => return test.accepts(Some(b"CONNECT")),
            Condition::Method(test) => (Part::Method, test),
            Condition::Header(name, test) if name == "x-forwarded-proto" && !is_stream => {
                return test.accepts(Some(self.scheme().as_bytes()));
            }
            Condition::Header(name, test) if is_set_by_proxy(name) => {
                let name = format!("the test that {}", words::condition(condition));
                return self.decisions.test(RequestTest::Unknown(name, false));
            }
            Condition::Header(name, test) => (Part::Header(name.as_str().into()), test),
            Condition::Target(test) => {
                let name = format!("the test that {}", words::condition(condition));
                let real = test.accepts(Some(self.path().as_bytes()));
                return self.decisions.test(RequestTest::Unknown(name, real));
            }
            Condition::Upgrade(test) => (Part::Header("upgrade".into()), test),
            Condition::Query(name, test) => (Part::Parameter(name.clone()), test),
        };
        match is_stream {
            true => test.accepts(None),
            false => (self.decisions).test(RequestTest::Part(part, ValueTest::OfRule(test))),
        }
    }

    fn follow(&mut self, route: &'a Route, mut state: State<'a>) {
        state.routes_passed += 1;
        if state.routes_passed > MAX_ROUTES {
            return self.end(state, Ending::Refused(StatusCode::LOOP_DETECTED));
        }
        state.share.options = (route.rule.forward_options.as_deref()).or(state.share.options);
        if let Some(ending) = self.filters(&route.rule.filters, &mut state) {
            return self.end(state, ending);
        }
        let unavailable = Ending::Refused(StatusCode::SERVICE_UNAVAILABLE);
        let ending = match &route.rule.action {
            _ if route.is_refused => unavailable,
            Action::Split(_) => return self.split(route, state),
            Action::Reroute(table) => {
                let (view, selected) = (self.view, state.matched_as.take());
                let host = selected.unwrap_or(&view.host);
                let is_rewritten = state.share.filters.iter().any(|one| one.is_rewrite());
                let ignores_path = |one: &&Route| one.rule.path.text() == "/";
                match view.further.get(&(table.clone(), host.to_owned())) {
                    Some(rules) if !is_rewritten || rules.routes.iter().all(ignores_path) => {
                        return self.look_up(rules, host, state);
                    }
                    _ => Ending::MatchAgain,
                }
            }
            Action::Forward(backend) => Ending::Forward(backend),
            Action::Redirect(redirect) if !self.view.has_tls() && is_to_https(redirect) => {
                Ending::ToHttps(redirect.status)
            }
            Action::Redirect(redirect) => Ending::Redirect(redirect),
            Action::Respond(status, body) => Ending::Fixed(*status, body),
            Action::Fail => Ending::Refused(StatusCode::INTERNAL_SERVER_ERROR),
            // Only the egress gateway resolves names.
            Action::Refuse | Action::Resolve { .. } => unavailable,
        };
        self.end(state, ending);
    }

    fn split(&mut self, route: &'a Route, mut state: State<'a>) {
        let all = Vec::from_iter(route.split().iter().flat_map(|split| split.fractions()));
        let chosen = match state.preference.take() {
            Some(index) => Vec::from_iter(all.get(usize::from(index)).map(|one| (1.0, one.1))),
            None => Vec::from_iter(all.into_iter().filter(|(fraction, _)| *fraction > 0.0)),
        };
        if chosen.is_empty() {
            return self.end(state, Ending::Refused(StatusCode::SERVICE_UNAVAILABLE));
        }
        for (fraction, backend) in chosen {
            let mut state = state.clone();
            state.share.fraction *= fraction;
            self.follow(backend, state);
        }
    }

    fn filters(&mut self, all: &'a [Filter], state: &mut State<'a>) -> Option<Ending<'a>> {
        all.iter().find_map(|filter| self.filter(filter, state))
    }

    /// Returns the ending if the filter ends the request.
    fn filter(&mut self, filter: &'a Filter, state: &mut State<'a>) -> Option<Ending<'a>> {
        match filter {
            _ if let Some(members) = filter.members() => return self.filters(members, state),
            _ if state.tests_other_target(filter) => state.share.filters.push(filter),
            Filter::Delegate(delegation) => {
                state.delegation = Some(delegation);
                state.share.default_options = delegation.forward_options.as_deref();
            }
            Filter::When(branch) => match self.takes(branch, state) {
                Some(is_taken) if self.branch(is_taken) => {
                    let ending = self.filters(&branch.then, state);
                    state.share.redirect_controls_access |=
                        ending.is_some_and(Ending::is_redirect) && tests_credential(branch);
                    return ending;
                }
                Some(_) => {}
                None => {
                    forget_variables(filter, state);
                    state.share.filters.push(filter);
                }
            },
            Filter::Policy(policy) => return self.policy(policy, state),
            Filter::RedirectToHttps(_) if self.view.has_tls() => {}
            Filter::RedirectToHttps(status) => return Some(Ending::ToHttps(*status)),
            Filter::Respond(response) => return Some(Ending::Direct(response)),
            Filter::Deny => return Some(FORBIDDEN),
            Filter::Close => return Some(Ending::Denied(None)),
            Filter::InternalOnly(_) => return Some(Ending::Denied(Some(StatusCode::NOT_FOUND))),
            Filter::MatchAgain(_) => return Some(Ending::MatchAgain),
            Filter::IpAccess(list) => return self.denies(list).then_some(FORBIDDEN),
            Filter::Authorize(rules) => {
                let is_allowed = self.authorizes(rules);
                return (!self.branch(is_allowed)).then_some(FORBIDDEN);
            }
            Filter::Select(Selection::Host(host)) => state.matched_as = Some(host),
            Filter::Select(Selection::Backend(SplitPreference::Prefer(index))) => {
                state.preference.get_or_insert(*index);
            }
            Filter::Select(Selection::Backend(SplitPreference::Require(index))) => {
                state.preference = Some(*index);
            }
            // Every backend is taken to have endpoints.
            Filter::Select(Selection::Backend(_)) => {}
            Filter::Select(Selection::FirstBackendIfDenied(list)) => {
                if self.denies(list) {
                    state.preference = Some(0);
                }
            }
            Filter::SetVariable(name, value) => {
                state.variables.push((name, value.constant()));
                state.share.filters.push(filter);
            }
            Filter::Label(_) | Filter::Measure(_) | Filter::SkipAccessLog | Filter::ReserveOidc => {
            }
            _ => state.share.filters.push(filter),
        }
        None
    }

    fn policy(&mut self, policy: &'a Policy, state: &mut State<'a>) -> Option<Ending<'a>> {
        if state.has_passed(policy) {
            return None;
        }
        self.outcome.policies.push(policy);
        let excludes = |one: &TargetMatch| {
            one.has_host(&self.view.host)
                && (one.path_prefixes.is_empty()
                    || (!self.view.is_stream() && one.has_path(self.path())))
        };
        let is_excluded = policy.exclusions.iter().any(|one| excludes(one));
        if self.branch(is_excluded) {
            return self.filters(&policy.otherwise, state);
        }
        state.policies.push(policy);
        self.filters(&policy.filters, state)
    }

    fn denies(&mut self, list: &'a IpAccessList) -> bool {
        let mut entries = list.0.iter();
        let found = entries.find(|(all, _)| self.decisions.test(RequestTest::Client(all)));
        self.branch(found.is_some_and(|(_, is_allowed)| !is_allowed))
    }

    /// The rules must allow the path both as it is and without regard to case.
    fn authorizes(&mut self, all: &'a Authorization) -> bool {
        let tests = [TargetMatch::has_path, TargetMatch::has_path_in_any_case];
        tests.into_iter().all(|has_path| {
            let first = all.rules.iter().find(|rule| {
                rule.target.has_host(&self.view.host)
                    && has_path(&rule.target, self.path())
                    && self.is_meant_by(rule)
            });
            first.is_some_and(|rule| rule.allows)
        })
    }

    fn is_meant_by(&mut self, rule: &'a AuthorizationRule) -> bool {
        let mut passes = |test| self.decisions.test(test);
        let head = rule.methods.contains(&Method::GET).then_some(&Method::HEAD);
        let mut methods = (rule.methods.iter().chain(head))
            .map(|method| RequestTest::Part(Part::Method, ValueTest::Is(method.to_string())));
        (rule.methods.is_empty() || methods.any(&mut passes))
            && (rule.networks.is_empty() || passes(RequestTest::Client(&rule.networks)))
            && (rule.identities.is_empty() || passes(RequestTest::Identity(&rule.identities)))
            && (rule.claims.iter()).all(|(name, values)| {
                (values.iter()).any(|value| passes(RequestTest::Claim(name, value)))
            })
    }

    /// Returns `None` for a condition that cannot be analysed.
    fn takes(&mut self, branch: &'a Branch, state: &mut State<'a>) -> Option<bool> {
        let subject = self.subject(branch, state)?;
        let mut passes = |test: ValueTest<'a>| match &subject {
            Subject::Known(value) => test.accepts(Some(value)),
            Subject::Part(part) => self.decisions.test(RequestTest::Part(part.clone(), test)),
        };
        let holds = match &branch.test {
            Test::Is(text) => passes(ValueTest::Is(text.constant()?)),
            Test::IsSet => !["", "0"]
                .iter()
                .any(|text| passes(ValueTest::Is((*text).into()))),
            Test::Matches(search @ Search::Linear(_)) => {
                let matches = passes(ValueTest::Matches(search));
                state.share.captures.extend(matches.then_some(search));
                matches
            }
            Test::Matches(Search::Backtracking(_)) | Test::Holds(_) => return None,
        };
        Some(holds != branch.is_negated)
    }

    fn subject(&self, branch: &Branch, state: &State<'_>) -> Option<Subject> {
        let [Segment::Variable(variable, _)] = branch.subject.segments() else {
            return branch.subject.constant().map(Subject::Known);
        };
        let passed = &state.share.filters;
        let is_rewritten = passed.iter().any(|one| one.is_rewrite());
        let is_unedited = |name: &HeaderName| {
            !is_set_by_proxy(name) && !passed.iter().any(|one| one.edits_request_header(name))
        };
        Some(match variable {
            Variable::Scheme | Variable::ConnectionScheme => Subject::Known(self.scheme().into()),
            Variable::Header(name) if name == "x-scheme" => Subject::Known(self.scheme().into()),
            Variable::HttpsFlag if self.view.has_tls() => Subject::Known("on".into()),
            Variable::HttpsFlag | Variable::IsMatchedAgain => Subject::Known(String::new()),
            Variable::Path if !is_rewritten => {
                Subject::Known(decoded_merged_path(self.path()).into())
            }
            Variable::DecodedPath if !is_rewritten => Subject::Known(bytes_as_text(
                &Vec::from_iter(percent_decode_str(self.path())),
            )),
            Variable::Custom(name) => {
                let latest = state.variables.iter().rfind(|(own, _)| *own == name);
                Subject::Known(latest.map_or(Some(String::new()), |(_, value)| value.clone())?)
            }
            Variable::Method => Subject::Part(Part::Method),
            Variable::Header(name) | Variable::OriginalHeader(name) if is_unedited(name) => {
                Subject::Part(Part::Header(name.as_str().into()))
            }
            Variable::Cookie(name) if is_unedited(&http::header::COOKIE) => {
                Subject::Part(Part::Cookie(name.clone()))
            }
            Variable::Parameter(name) if !is_rewritten => {
                Subject::Part(Part::Parameter(name.clone()))
            }
            _ => return None,
        })
    }

    fn scheme(&self) -> &'static str {
        if self.view.has_tls() { "https" } else { "http" }
    }
}

fn forget_variables<'a>(filter: &'a Filter, state: &mut State<'a>) {
    if let Filter::SetVariable(name, _) = filter {
        state.variables.push((name, None));
    }
    filter.nested().for_each(|one| forget_variables(one, state));
}

fn tests_credential(branch: &Branch) -> bool {
    match branch.subject.segments() {
        [Segment::Variable(Variable::Cookie(_), _)] => true,
        [Segment::Variable(Variable::Header(name) | Variable::OriginalHeader(name), _)] => {
            is_secret_name(name.as_str())
        }
        _ => false,
    }
}

fn is_set_by_proxy(name: &HeaderName) -> bool {
    let name = name.as_str();
    name.starts_with("x-forwarded-")
        || matches!(name, "host" | "forwarded" | "x-real-ip" | "x-request-id")
}

fn is_to_https(redirect: &Redirect) -> bool {
    let has_default_port = matches!(
        redirect.port,
        RedirectPort::Omit | RedirectPort::Keep | RedirectPort::UnlessDefault(Some(443))
    );
    let same_url = Redirect {
        port: redirect.port,
        ..Redirect::to_https(redirect.status)
    };
    has_default_port && *redirect == same_url
}
