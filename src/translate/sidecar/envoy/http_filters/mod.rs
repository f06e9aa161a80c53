//! The HTTP filters of a connection manager, and the list of filters that each route gets from them.

mod compressor;
mod cors;
mod ext_authz;
mod jwt_authn;
mod jwt_provider;
mod local_ratelimit;
mod matchers;
mod overrides;
mod rbac;

use http::StatusCode;

use super::BootstrapBuilder;
use super::action::Inherited;
use super::listener::extension;
use super::manager::ConnectionManager;
use super::proto::Field;
use crate::model::{BodyFilter, ExtAuthz, Filter, Listener, Name, Predicate, Shared};
use jwt_authn::JwtAuthn;
use matchers::Scope;
use overrides::Override;
pub(super) use overrides::Overrides;

const COMPRESSOR: &str = "http.compressor.v3.Compressor";
const CORS: &str = "http.cors.v3.Cors";
const EXT_AUTHZ: &str = "http.ext_authz.v3.ExtAuthz";
const GRPC_STATS: &str = "http.grpc_stats.v3.FilterConfig";
const GRPC_WEB: &str = "http.grpc_web.v3.GrpcWeb";
const HEALTH_CHECK: &str = "http.health_check.v3.HealthCheck";
const JWT_AUTHN: &str = "http.jwt_authn.v3.JwtAuthentication";
const LOCAL_RATE_LIMIT: &str = "http.local_ratelimit.v3.LocalRateLimit";
const RBAC: &str = "http.rbac.v3.RBAC";
const ROUTER: &str = "http.router.v3.Router";
const KNOWN: [&str; 10] = [
    COMPRESSOR,
    CORS,
    EXT_AUTHZ,
    GRPC_STATS,
    GRPC_WEB,
    HEALTH_CHECK,
    JWT_AUTHN,
    LOCAL_RATE_LIMIT,
    RBAC,
    ROUTER,
];

/// The filters before the router, in their order.
pub(super) struct HttpFilters(Vec<HttpFilter>);

struct HttpFilter {
    name: Name,
    /// If true, the filter runs only on the routes that switch it on.
    is_disabled: bool,
    kind: Kind,
    /// What the filter does on a route that has no configuration for it.
    default: Vec<Filter>,
}

/// What a filter needs in order to read and apply a route's configuration.
enum Kind {
    /// A route can only switch the filter on or off.
    Fixed,
    Compressor,
    Cors,
    ExtAuthz(Shared<ExtAuthz>),
    JwtAuthn(JwtAuthn),
    LocalRateLimit,
    Rbac(Scope),
}

impl BootstrapBuilder<'_> {
    pub(super) fn http_filters(&mut self, manager: &Field<'_>, listener: &Listener) -> HttpFilters {
        let mut items = manager.get("http_filters").items();
        // The last filter is the router, which the manager reads.
        items.pop();
        let mut scope = Scope::new(manager, listener);
        let filters = items
            .iter()
            .filter_map(|item| self.http_filter(item, &mut scope));
        HttpFilters(filters.collect())
    }

    fn http_filter(&mut self, item: &Field<'_>, scope: &mut Scope) -> Option<HttpFilter> {
        // Envoy knows more filters than Gunwale, so an optional filter cannot be left out.
        item.skip(&["is_optional"]);
        let is_disabled = item.get("disabled").is_true();
        let (type_name, config) = extension(item, &KNOWN)?;
        let (kind, default) = match type_name {
            COMPRESSOR => (Kind::Compressor, compressor::filters(&config)),
            CORS => (Kind::Cors, Vec::new()),
            EXT_AUTHZ => {
                let call = self.ext_authz(&config, scope)?;
                let default = ExtAuthz::filters(&call).collect();
                (Kind::ExtAuthz(call), default)
            }
            GRPC_STATS => {
                config.mark_read();
                config.warn("has no effect");
                (Kind::Fixed, Vec::new())
            }
            GRPC_WEB => {
                scope.follows_grpc_web = true;
                (Kind::Fixed, vec![Filter::Body(BodyFilter::GrpcWeb)])
            }
            HEALTH_CHECK => (Kind::Fixed, vec![health_check(&config, scope)]),
            JWT_AUTHN => {
                let (filter, default) = self.jwt_authn(&config, scope);
                (Kind::JwtAuthn(filter), default)
            }
            LOCAL_RATE_LIMIT => (Kind::LocalRateLimit, local_ratelimit::filters(&config)),
            RBAC => (Kind::Rbac(*scope), rbac::filters(&config, scope)),
            _ => return config.refused("must be the last filter"),
        };
        Some(HttpFilter {
            name: item.get("name").name().unwrap_or_default(),
            is_disabled,
            kind,
            default,
        })
    }
}

impl ConnectionManager {
    /// The filters for a request that no route takes. Envoy asks no auth server about it.
    pub(super) fn filters_without_route(&self) -> Vec<Filter> {
        let all = self.http_filters.0.iter();
        let running = all.filter(|one| !one.is_disabled && !matches!(one.kind, Kind::ExtAuthz(_)));
        self.after_own_filters(running.flat_map(|one| one.default.clone()).collect(), false)
    }

    /// The HTTP filters may test the headers that the manager sets.
    fn after_own_filters(&self, filters: Vec<Filter>, forwards: bool) -> Vec<Filter> {
        match forwards || !filters.is_empty() {
            true => [self.filters.clone(), filters].concat(),
            false => filters,
        }
    }
}

impl Inherited<'_> {
    /// `action` is the route's `route` field, if the route forwards.
    pub(super) fn filters_of_route(
        &self,
        route: &Field<'_>,
        action: Option<&Field<'_>>,
    ) -> Vec<Filter> {
        let all = &self.manager.http_filters;
        let own = all.overrides_of_route(route, action);
        let levels = [&own, self.overrides[0], self.overrides[1]];
        let filters = (all.0.iter()).flat_map(|filter| filter.on_route(&levels, action.is_some()));
        self.manager
            .after_own_filters(filters.collect(), action.is_some())
    }
}

impl HttpFilter {
    /// `levels` has the most specific level first.
    fn on_route(&self, levels: &[&Overrides], forwards: bool) -> Vec<Filter> {
        let entries = || {
            levels
                .iter()
                .filter_map(|level| level.by_name.get(&self.name))
        };
        if entries()
            .next()
            .map_or(self.is_disabled, |entry| entry.is_disabled)
        {
            return match &self.kind {
                Kind::JwtAuthn(filter) => filter.header_removals.clone(),
                _ => Vec::new(),
            };
        }
        let configs = Vec::from_iter(entries().filter_map(|entry| entry.config.as_ref()));
        match (&self.kind, configs.first()) {
            (Kind::Cors, _) if !forwards => Vec::new(),
            (Kind::Cors, None) => cors::filters(&Vec::from_iter(
                levels.iter().filter_map(|level| level.cors.as_ref()),
            )),
            (Kind::Cors, Some(_)) => cors::filters(&Vec::from_iter(
                configs.into_iter().filter_map(Override::cors),
            )),
            (Kind::ExtAuthz(call), Some(_)) => {
                let settings = configs.into_iter().filter_map(Override::check_settings);
                ext_authz::filters(call, &Vec::from_iter(settings))
            }
            (_, Some(Override::Filters(filters))) => filters.clone(),
            _ => self.default.clone(),
        }
    }
}

fn health_check(config: &Field<'_>, scope: &Scope) -> Filter {
    config.required("pass_through_mode").choice(&["false"]);
    let headers = config.get("headers").items();
    let tests = headers.iter().map(|header| matchers::header(header, scope));
    let is_check = Predicate::All(tests.flatten().collect());
    Filter::when_holds(is_check, vec![Filter::respond(StatusCode::OK)])
}

/// Reads a `RuntimeFractionalPercent` that must select all requests or none.
fn is_for_all_requests(field: &Field<'_>) -> Option<bool> {
    match field.runtime_fraction()? {
        (0, _) => Some(false),
        (part, whole) if part == whole => Some(true),
        _ => (field.get("default_value")).refused("is not supported: it must be 0% or 100%"),
    }
}

/// Reads an `HttpStatus`, whose code is a number or a name such as `TooManyRequests`.
fn error_status(field: &Field<'_>) -> Option<StatusCode> {
    let is_named = |status: &StatusCode, name: &str| {
        let reason = status
            .canonical_reason()
            .map(|reason| reason.replace(' ', ""));
        status.as_str() == name || reason.is_some_and(|reason| reason.eq_ignore_ascii_case(name))
    };
    field
        .required("code")
        .parse("a status from 400 to 599", |name| {
            ((400..600).flat_map(StatusCode::from_u16)).find(|status| is_named(status, name))
        })
}
