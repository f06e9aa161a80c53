//! The annotations that are about a whole host, whichever Ingresses share it.

mod aliases;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use http::{HeaderName, HeaderValue};

use super::builder::Builder;
use super::planner::Planner;
use super::snippet::SnippetContext;
use crate::api::foreign::covers_host;
use crate::api::{Finding, Ingress};
use crate::model::{
    Action, Backend, ClientPolicy, Condition, Filter, HostPattern, Protocol, Rule, SniConfig,
    Template, TlsMode, ValueMatch, WildcardDepth,
};
use crate::translate::core::catch_all;
use crate::translate::core::certificate::names_covering;
use crate::translate::ingress::context::Context;
use crate::translate::ingress::hosts::{
    CertificateClaim, FieldPath, HostConfig, HostSetting, Plan, ProxySsl, Route,
};

const PASSTHROUGH: &str = "ssl-passthrough";

#[derive(Default)]
pub(super) struct ServerConfig {
    pub settings: Arc<Vec<HostSetting>>,
    pub proxy_ssl: Option<Arc<ProxySsl>>,
    pub matches_again: bool,
    clients: Option<Arc<ClientPolicy>>,
    /// The headers that describe the client's certificate.
    pub client_cert_headers: Vec<(HeaderName, Template)>,
}

/// Refuses the whole host, if one of `findings` refuses what another controller applies to all of
/// it.
pub(super) fn foreign_setting(ingress: &Ingress, findings: &mut [Finding]) -> Option<HostSetting> {
    let is_master = ingress.annotations.iter().any(|one| {
        &*one.name == "nginx.org/mergeable-ingress-type" && one.value.trim() == "master"
    });
    let mut location = None;
    for annotation in (ingress.annotations.iter()).filter(|one| covers_host(&one.name, is_master)) {
        let field = annotation.field();
        for finding in (findings.iter_mut()).filter(|one| one.is_error() && one.field == field) {
            finding.fix.insert_str(
                0,
                "it covers the whole host, so protect every Ingress of the host: ",
            );
            location.get_or_insert_with(|| (field.clone(), annotation.line));
        }
    }
    Some(HostSetting {
        name: "access control for another controller",
        filters: None,
        server_steps: 0..0,
        routes: Vec::new(),
        exempts_acme: true,
        location: location?,
    })
}

impl Builder<'_> {
    pub(super) fn server_config(&mut self) -> ServerConfig {
        let mut all = ServerConfig {
            proxy_ssl: self.proxy_ssl_for_host().map(Arc::new),
            ..ServerConfig::default()
        };
        let settings = Arc::make_mut(&mut all.settings);
        let clients = self.isolated(Self::clients);
        let filters = clients.map(|clients| {
            (all.clients, all.client_cert_headers) = (clients.policy, clients.client_cert_headers);
            clients.filters
        });
        let has_secret = self.annotations.has("auth-tls-secret");
        // Without a Secret, nginx checks nothing, so the host's other Ingresses expect no check.
        self.is_refused |= filters.is_none() && !has_secret;
        let is_unusable = has_secret && self.compat().is_some() && !self.is_pending;
        let filters =
            filters.or_else(|| is_unusable.then(|| self.global.before_rules(Filter::Deny)));
        if let Some(mut setting) = self.host_setting("auth-tls-secret", filters, Vec::new()) {
            setting.exempts_acme = true;
            settings.push(setting);
        }

        let (mut locations, mut server_steps) = (Vec::new(), 0..0);
        let filters = match self
            .isolated(|builder| builder.snippet("server-snippet", SnippetContext::Server))
        {
            Some(mut script) => {
                let steps;
                (steps, locations) = self.locations(std::mem::take(&mut script.locations));
                all.matches_again = script.matches_again;
                let mut script = script.grouped();
                script.steps = self.global.server_steps(script.steps);
                let start = script.responses.len();
                server_steps = start..start + script.steps.len();
                script.steps.extend(script.end_of_server());
                script
                    .steps
                    .extend(Filter::grouped(self.global.server_steps(steps)));
                Some(script.into_filters())
            }
            // nginx drops such an Ingress, and serves the others.
            None if !self.allows_snippets("server-snippet") => {
                self.is_refused = true;
                Some(Vec::new())
            }
            None => None,
        };
        let snippet = self.host_setting("server-snippet", filters, locations);
        settings.extend(snippet.map(|setting| HostSetting {
            server_steps,
            ..setting
        }));
        let app_root = Vec::from_iter(self.app_root());
        let app_root = self.host_setting("app-root", Some(app_root), Vec::new());
        settings.extend(app_root.map(|setting| HostSetting {
            server_steps: 0..1,
            ..setting
        }));
        all
    }

    fn host_setting(
        &self,
        name: &'static str,
        filters: Option<Vec<Filter>>,
        routes: Vec<Route>,
    ) -> Option<HostSetting> {
        let location = self.annotations.location(name)?.clone();
        (filters != Some(Vec::new()) || !routes.is_empty()).then_some(HostSetting {
            name,
            filters,
            server_steps: 0..0,
            routes,
            exempts_acme: false,
            location,
        })
    }
}

impl Planner<'_> {
    /// `plain` are the host's routes as they were planned without annotations.
    pub(super) fn add_server_config(
        &mut self,
        host: &HostPattern,
        plain: &[Route],
        host_config: &mut HostConfig,
    ) {
        host_config
            .settings
            .clone_from(&self.server_config.settings);
        host_config.sni_config = self.sni_config();
        if self.allows_passthrough() {
            host_config.stream = Some(self.stream(host, plain).into());
            host_config.sni_config = matches!(host, HostPattern::Exact(_)).then(|| SniConfig {
                follows_rules: self.builder.compat().is_some(),
                ..SniConfig::new(TlsMode::Passthrough)
            });
        }
    }

    fn sni_config(&self) -> Option<SniConfig> {
        Some(SniConfig {
            clients: Some(self.server_config.clients.clone()?),
            follows_rules: true,
            ..SniConfig::new(TlsMode::Https)
        })
    }

    fn allows_passthrough(&mut self) -> bool {
        let is_asked_for = self.builder.annotations.is_on(PASSTHROUGH);
        let is_allowed = self
            .builder
            .compat()
            .is_none_or(|compat| compat.allows_passthrough);
        if is_asked_for && !is_allowed {
            self.builder.warn(
                PASSTHROUGH,
                "is switched off, as in nginx without its flag",
                "add --enable-ssl-passthrough",
            );
        }
        is_asked_for && is_allowed
    }

    fn stream(&mut self, host: &HostPattern, plain: &[Route]) -> Rule {
        let root = plain.iter().find(|route| {
            self.written_path(route)
                .is_some_and(|path| &*path.path == "/")
        });
        let (access, was_refused) = (&self.chain.access, self.builder.is_refused);
        let checks_clients = self.server_config.clients.is_some();
        let access_controls = self.builder.isolated(|builder| {
            let access_controls = builder.access_controls(access, Some(host), true);
            let is_own = |name| builder.annotations.location(name).is_some();
            if checks_clients || is_own("auth-url") || is_own("auth-secret") {
                builder.refuse(PASSTHROUGH, "would pass by this Ingress's authentication", "remove ssl-passthrough, so that Gunwale ends TLS and authenticates. Remove the authentication only once the backend does it itself");
            } else if root.is_none() || !matches!(host, HostPattern::Exact(_)) {
                builder.refuse(PASSTHROUGH, "needs a rule with one exact host and the path /", "add one");
            } else if root.is_some_and(|root| root.rule.action.delegation().is_some()) {
                builder.refuse(PASSTHROUGH, "cannot be used with a TrafficRoute as the backend", "name a Service");
            } else if access_controls.iter().any(|control| matches!(control, Filter::IpAccess(_) | Filter::RateLimit(_))) {
                builder.note_difference(PASSTHROUGH, "address lists and limits apply to these connections too, which they do not in nginx", "");
            }
            access_controls.into_iter().filter(|control| matches!(control, Filter::IpAccess(_) | Filter::RateLimit(_))).collect()
        });
        let mut rule = catch_all(self.builder.owner.origin(), Action::Refuse);
        let connect = ValueMatch::Exact(HeaderValue::from_static("CONNECT"));
        rule.conditions = vec![Condition::Method(connect)];
        if let Some(filters) = access_controls.filter(|_| !was_refused)
            && let Some(Action::Forward(backend)) = root.map(|route| &route.rule.action)
        {
            rule.filters = filters;
            rule.action = Action::Forward(Backend {
                protocol: Protocol::Http1,
                ..backend.clone()
            });
        }
        rule
    }

    /// `server-alias` and `from-to-www-redirect`.
    pub(super) fn add_other_names(&mut self, plan: &mut Plan, context: &Context<'_>) {
        let others = self.other_names(context);
        let mut claims = plan.certificates.to_vec();
        let by_name = LazyCell::new(|| first_claims_by_name(&plan.certificates));
        for (setting, host, target, rule) in others {
            let owner = self.builder.owner;
            let spans_labels = self.builder.compat().is_some() && setting == "server-alias";
            let depth = match spans_labels {
                true => WildcardDepth::AnyLabels,
                false => WildcardDepth::OneLabel,
            };
            let grants = &context.options.routing.grants;
            match host.and_then(|host| grants.check(&owner.namespace, &host, depth).map(|()| host))
            {
                Ok(host) if self.hosts.contains_key(&host) => {}
                Ok(host) => {
                    let covering = names_covering(&host).filter_map(|name| by_name.get(&*name));
                    let covering = match self.builder.compat() {
                        // nginx tries only the certificate of the host that the name stands for.
                        Some(_) => (plan.claims(&target).first()).filter(|claim| {
                            claim.pair.as_ref().is_none_or(|pair| pair.covers(&host))
                        }),
                        None => covering.min().map(|&index| &plan.certificates[index]),
                    };
                    let is_claimed = !plan.claims(&host).is_empty();
                    claims.extend(
                        covering
                            .filter(|_| !is_claimed)
                            .map(|claim| CertificateClaim {
                                host: host.clone(),
                                replaces_wildcard: None,
                                ..claim.clone()
                            }),
                    );
                    let sni_config = self
                        .sni_config()
                        .filter(|_| matches!(rule.action, Action::Reroute(_)));
                    let host_config = HostConfig {
                        alias_of: Some(target),
                        spans_labels: spans_labels && matches!(host, HostPattern::Wildcard(_)),
                        root: Some(Route::new(rule, FieldPath::Annotations.on(0))),
                        sni_config,
                        ..HostConfig::default()
                    };
                    self.hosts.insert(host, (Vec::new(), host_config));
                }
                Err(Finding { message, fix, .. }) => self.builder.warn(setting, message, &fix),
            }
        }
        drop(by_name);
        claims.sort_by(|a, b| a.host.cmp(&b.host));
        plan.certificates = claims.into();
    }
}

/// Returns the position of the first claim whose certificate has each name.
fn first_claims_by_name(claims: &[CertificateClaim]) -> BTreeMap<&str, usize> {
    let (mut by_name, mut seen) = (BTreeMap::new(), BTreeSet::new());
    for (index, claim) in claims.iter().enumerate() {
        let unseen = (claim.pair.iter()).filter(|pair| seen.insert(Arc::as_ptr(pair)));
        for name in unseen.flat_map(|pair| pair.names()) {
            by_name.entry(name).or_insert(index);
        }
    }
    by_name
}
