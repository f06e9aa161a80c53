//! Builds the [`Plan`] of one Knative Ingress.

use std::collections::{BTreeMap, BTreeSet};

use http::{HeaderName, HeaderValue, StatusCode};

use super::has_been_ready;
use crate::api::knative::{self, Ingress, Path, Split};
use crate::api::{Finding, Kind, ObjectKey, Quoted};
use crate::model::{
    Action, Condition, Filter, HostPattern, Name, PathMatch, Protocol, Rewrite, Rule, TableName,
    ValueMatch, WeightedBackend, normalise_path,
};
use crate::translate::core::catch_all;
use crate::translate::core::diagnostics::Diagnostics;
use crate::translate::core::host_name::{read_host, without_port};
use crate::translate::core::paths::ACME_PATH;
use crate::translate::core::services::{Signal, find_port};
use crate::translate::ingress::context::Context;
use crate::translate::ingress::hosts::{
    CertificateClaim, FieldLocation, FieldPath, HostKey, Plan, Route, Visibility,
};
use crate::translate::ingress::settings::{self, Settings};
use crate::translate::policy::timeouts::MAX_TIMEOUT;

static HASH: HeaderName = HeaderName::from_static("k-network-hash");
const MAX_HEADERS: usize = 64;

/// Also returns what the Ingress is waiting for, apart from errors.
pub(super) fn plan(ingress: &Ingress, context: &Context<'_>) -> (Plan, Option<String>) {
    let (mut settings, diagnostics) = settings::read(&ingress.meta, &ingress.annotations, context);
    // The revision has a timeout of its own, and may first have to start.
    settings
        .forward_options
        .reply_timeout
        .get_or_insert(MAX_TIMEOUT);
    if ingress.spec.http_option.as_deref() == Some("Redirected") {
        settings
            .filters
            .insert(0, Filter::RedirectToHttps(StatusCode::MOVED_PERMANENTLY));
    }
    let mut planner = Planner {
        ingress,
        context,
        settings,
        diagnostics,
        hosts: BTreeMap::new(),
        subscriptions: BTreeSet::new(),
        awaited: None,
    };
    (0..)
        .zip(&ingress.spec.rules)
        .for_each(|(index, rule)| planner.add_rule(index, rule));
    let certificates = planner.claims();
    let hosts = planner.hosts.into_iter();
    let plan = Plan {
        hosts: hosts
            .map(|(host_key, routes)| (host_key, routes.into()))
            .collect(),
        is_exclusive: true,
        certificates,
        subscriptions: planner.subscriptions.into_iter().collect(),
        ..Plan::new(&ingress.meta, planner.diagnostics)
    };
    (plan, planner.awaited.filter(|_| !has_been_ready(ingress)))
}

struct Planner<'a> {
    ingress: &'a Ingress,
    context: &'a Context<'a>,
    settings: Settings,
    diagnostics: Diagnostics,
    hosts: BTreeMap<HostKey, Vec<Route>>,
    subscriptions: BTreeSet<Signal>,
    awaited: Option<String>,
}

impl Planner<'_> {
    fn add_rule(&mut self, index: u32, rule: &knative::Rule) {
        let mut host_keys = BTreeSet::new();
        for host in &rule.hosts {
            match self.host_keys(host, &*rule.visibility == "ExternalIP") {
                Ok(found) => host_keys.extend(found),
                Err(finding) => self
                    .diagnostics
                    .report(finding.at(format!("spec.rules[{index}].hosts"), 0)),
            }
        }
        if self.settings.is_over_budget {
            // A Knative Ingress shares no host, so one rule can refuse all of a host's paths.
            let refusal = catch_all(self.ingress.meta.key.origin(), Action::Refuse);
            let route = Route::new(refusal, FieldPath::Rules.on(0));
            let hosts = host_keys.into_iter();
            return (self.hosts).extend(hosts.map(|host_key| (host_key, vec![route.clone()])));
        }
        for (number, path) in (0..).zip(&rule.http.paths) {
            let location = FieldPath::Path {
                rule: index,
                path: number,
            }
            .on(path.line);
            let rule = self.rule(path, location);
            for visibility in [Visibility::Public, Visibility::Internal] {
                let routes = self.routes(&rule, visibility, location);
                for host_key in host_keys
                    .iter()
                    .filter(|host_key| host_key.visibility == visibility)
                {
                    let all = self.hosts.entry(host_key.clone()).or_default();
                    all.extend_from_slice(&routes);
                }
            }
        }
    }

    fn host_keys(&self, host: &str, is_public: bool) -> Result<Vec<HostKey>, Finding> {
        let key = &self.ingress.meta.key;
        let domain = &self.context.options.routing.cluster_domain;
        let host = read_host(without_port(host))?;
        let namespace = domain.namespace_of(&host);
        if namespace.is_some_and(|namespace| *namespace != *key.namespace) {
            let message = format!("host {host} is an internal name of another namespace");
            return Err(
                Finding::error("HostNotGranted", message).fix("use a name under this namespace")
            );
        }
        let is_public = is_public && namespace.is_none();
        if is_public || !domain.is_in(&host, &key.namespace) {
            self.context.check_grant(key, &host)?;
        }
        let visibilities = is_public
            .then_some(Visibility::Public)
            .into_iter()
            .chain([Visibility::Internal]);
        Ok(visibilities
            .map(|visibility| visibility.host_key(host.clone()))
            .collect())
    }

    /// Returns a route for Knative's probes, which read the hash, and then the route for the rule.
    fn routes(&self, rule: &Rule, visibility: Visibility, location: FieldLocation) -> [Route; 2] {
        let mut rule = rule.clone();
        // A CA fetches its challenge over plain HTTP, before there is a certificate.
        let is_challenge = rule.path.text().starts_with(ACME_PATH);
        let common = self.settings.filters_on(if is_challenge {
            Visibility::Internal
        } else {
            visibility
        });
        rule.filters.splice(..0, common);
        let mut probe = rule.clone();
        probe.conditions.push(Condition::Header(
            HASH.clone(),
            ValueMatch::Exact(HeaderValue::from_static("override")),
        ));
        probe
            .filters
            .extend(Filter::set_header(HASH.as_str(), &self.ingress.hash));
        [probe, rule].map(|rule| Route::new(rule, location))
    }

    fn rule(&mut self, path: &Path, location: FieldLocation) -> Rule {
        let text = path.path.as_deref().unwrap_or("/");
        let start = Some(text)
            .filter(|text| text.starts_with('/') && !text.contains(['?', '#']))
            .and_then(normalise_path);
        // A path that cannot be read must not leave its requests to a later path.
        let matcher = PathMatch::StartsWith(start.as_deref().unwrap_or("/").into());
        let mut rule = Rule::refusing(self.ingress.meta.key.origin(), matcher);
        let shares = match start {
            Some(_) => self.complete(&mut rule, path, location),
            None => Err(invalid(
                format!("{} is not a path", Quoted(text)),
                "start it with a slash, leave out any query, and write a % sign as %25",
            )),
        };
        match shares {
            Ok(shares) if !self.settings.is_refused && !self.ingress.is_malformed => {
                rule.with_backends(shares)
            }
            Ok(_) => rule,
            Err(finding) => {
                self.diagnostics.report(location.locate(finding));
                rule
            }
        }
    }

    fn complete(
        &mut self,
        rule: &mut Rule,
        path: &Path,
        location: FieldLocation,
    ) -> Result<Vec<WeightedBackend>, Finding> {
        for (name, test) in &path.headers {
            let header = HeaderName::try_from(&**name)
                .ok()
                .zip(HeaderValue::from_bytes(test.exact.as_bytes()).ok());
            let message = || format!("cannot match the header {}", Quoted(name));
            let (name, value) = header.ok_or_else(|| invalid(message(), "correct it"))?;
            rule.conditions
                .push(Condition::Header(name, ValueMatch::Exact(value)));
        }
        rule.filters = set_headers(&path.append_headers)?;
        let new_host = path.rewrite_host.as_deref().map(read_host).transpose()?;
        match &new_host {
            Some(HostPattern::Exact(name)) => rule.filters.extend(
                HeaderValue::from_str(name).map(|host| Filter::Rewrite(Rewrite::Host(host.into()))),
            ),
            Some(_) => {
                return Err(invalid("rewriteHost is a wildcard", "name one host"));
            }
            None => {}
        }
        rule.forward_options = self.settings.shared_forward_options();
        let splits = path
            .splits
            .iter()
            .enumerate()
            .filter(|(_, split)| split.percent > 0);
        let shares = splits.map(|(index, split)| {
            let field = format!("{location}.splits[{index}]");
            let share = self
                .share(split, new_host.as_ref(), &field, location.line)
                .unwrap_or_else(|finding| {
                    self.diagnostics.report(finding.at(field, location.line));
                    WeightedBackend::REFUSED
                });
            WeightedBackend {
                weight: split.percent.into(),
                ..share
            }
        });
        Ok(shares.collect())
    }

    fn share(
        &mut self,
        split: &Split,
        new_host: Option<&HostPattern>,
        field: &str,
        line: u32,
    ) -> Result<WeightedBackend, Finding> {
        let (own, context) = (&self.ingress.meta.key, self.context);
        if !split.service_namespace.is_empty() && split.service_namespace != own.namespace {
            return Err(invalid(
                "names a Service in another namespace",
                "use a Service in the Ingress's own namespace",
            ));
        }
        let mut filters = set_headers(&split.append_headers)?;
        let key = own.sibling(Kind::Service, &split.service_name);
        self.diagnostics.uses.insert(key.clone());
        let service = context.services.get(&key);
        // A DomainMapping reaches a Route this way. It must not publish another namespace's Route.
        let domain = &context.options.routing.cluster_domain;
        let is_in_own_namespace = |host| domain.is_in(host, &own.namespace);
        if service.is_some_and(|service| context.services.is_internal_alias(service))
            && new_host.is_some_and(is_in_own_namespace)
        {
            return Ok(WeightedBackend {
                weight: 0,
                filters,
                action: Action::Reroute(TableName::internal()),
            });
        }
        let Some(mut share) = self.diagnostics.resolve_backend(
            key.clone(),
            &split.service_port,
            field,
            line,
            context,
        ) else {
            self.awaited.get_or_insert_with(|| key.to_string());
            return Ok(WeightedBackend::REFUSED);
        };
        let port = service.and_then(|service| find_port(service, &split.service_port));
        let name = port
            .filter(|port| port.app_protocol.is_none())
            .and_then(|port| port.name.as_deref());
        if let Action::Forward(backend) = &mut share.action
            && backend.protocol == Protocol::Http1
        {
            match name {
                Some("http2" | "h2c") => backend.protocol = Protocol::H2c,
                Some("https") => {
                    let message = format!(
                        "{key} expects Knative's system-internal-tls, which is not supported"
                    );
                    return Err(Finding::error("UnsupportedTls", message)
                        .fix("switch it off in config-network"));
                }
                _ => {}
            }
        }
        if !has_been_ready(self.ingress) {
            if !context.services.is_ready(&key) {
                self.awaited
                    .get_or_insert_with(|| format!("an endpoint of {key}"));
            }
            self.subscriptions.insert(Signal::Readiness(key));
        }
        share.filters.append(&mut filters);
        Ok(share)
    }

    fn claims(&mut self) -> Box<[CertificateClaim]> {
        let (own, routing) = (&self.ingress.meta.key, &self.context.options.routing);
        let mut claims = Vec::new();
        for (index, tls) in (0..).zip(&self.ingress.spec.tls) {
            let location = FieldPath::TlsEntry(index).on(0);
            let namespace = tls.secret_namespace.as_ref().unwrap_or(&own.namespace);
            let hosts = tls.hosts.iter().filter_map(|host| read_host(host).ok());
            let hosts: Vec<_> = hosts
                .filter(|host| {
                    self.hosts
                        .contains_key(&Visibility::Public.host_key(host.clone()))
                })
                .collect();
            let error = match &tls.secret_name {
                _ if hosts.is_empty() => {
                    "is for no public host, and the internal listener has no TLS"
                }
                _ if !routing.watches(namespace) => "names a namespace that is not watched",
                None => "has no secretName",
                Some(name) => {
                    let secret = ObjectKey::new(Kind::Secret, namespace.clone(), name.clone());
                    let found =
                        self.diagnostics
                            .claim(secret.clone(), &hosts, &[], location, self.context);
                    if found.first().is_none_or(|claim| claim.pair.is_none()) {
                        self.awaited.get_or_insert_with(|| secret.to_string());
                    }
                    claims.extend(found);
                    continue;
                }
            };
            self.diagnostics
                .report(location.locate(Finding::warning("UnusedCertificate", error)));
        }
        claims.sort_by(|a, b| a.host.cmp(&b.host));
        claims.into()
    }
}

fn set_headers(headers: &BTreeMap<Name, Name>) -> Result<Vec<Filter>, Finding> {
    if headers.len() > MAX_HEADERS {
        return Err(invalid(
            format!("sets more than {MAX_HEADERS} headers"),
            "remove some",
        ));
    }
    let filters = headers.iter().map(|(name, value)| {
        let fix = "use a valid name and value, and no header that frames a message";
        Filter::set_header(name, value)
            .ok_or_else(|| invalid(format!("cannot set the header {}", Quoted(name)), fix))
    });
    filters.collect::<Result<_, _>>().map(Filter::grouped)
}

fn invalid(message: impl Into<String>, fix: &str) -> Finding {
    Finding::error("InvalidField", message).fix(fix)
}
