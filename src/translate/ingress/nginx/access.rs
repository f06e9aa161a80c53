//! Limits, address lists and authentication, in the order in which nginx applies them.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, Method, StatusCode};

use super::builder::Builder;
use super::redirects::origin;
use super::snippet::Level;
use crate::api::Quoted;
use crate::model::{
    Auth, AuthCache, BasicAuth, Escape, ExternalAuth, Filter, HeaderEdit, HostPattern,
    IpAccessList, Limit, LimitKind, Networks, Template, Variable,
};
use crate::translate::core::stable_hash;
use crate::translate::policy::annotations::catalog::NEVER_EMPTY_IN_CALLS;
use crate::translate::policy::annotations::checked::FILL_IN;
use crate::translate::policy::annotations::{values, variables};

const BURST_MULTIPLIER: u32 = 5;
const CACHE_DURATION: &str = "200 202 401 5m";
/// These go together: all are the Ingress's own, or all are the controller's.
pub(super) const OF_CALLS: [&str; 10] = [
    "auth-url",
    "auth-method",
    "auth-signin",
    "auth-signin-redirect-param",
    "auth-response-headers",
    "auth-request-redirect",
    "auth-snippet",
    "auth-cache-key",
    "auth-cache-duration",
    "auth-always-set-cookie",
];

/// What is the same for all of an object's rules.
pub(super) struct Access {
    limits: Vec<Filter>,
    pub ip_list: IpAccessList,
    passwords: Option<Arc<BasicAuth>>,
    /// The auth server is told these too.
    pub told: Vec<(HeaderName, Template)>,
}

impl Builder<'_> {
    /// `more` follows the annotations' lists.
    pub(super) fn access(&mut self, more: &IpAccessList) -> Access {
        let (denied, allowed) = (
            self.annotations.networks("denylist-source-range"),
            self.annotations.networks("allowlist-source-range"),
        );
        let others = values::everywhere()
            .into_iter()
            .filter(|_| !allowed.is_empty());
        let lists = (denied.iter().map(|&network| (network, false)))
            .chain(allowed.iter().map(|&network| (network, true)));
        let ip_list = IpAccessList(
            lists
                .chain(others.map(|network| (network, false)))
                .chain(more.0.iter().copied())
                .collect(),
        );
        if let Some(name) = ["auth-signin", "auth-response-headers", "auth-snippet"]
            .into_iter()
            .find(|name| self.annotations.has(name) && !self.annotations.has("auth-url"))
        {
            // nginx serves such an Ingress to everyone, so its stand-in does too.
            let replaces_nginx = self.compat().is_some() && !self.annotations.is_ours(name);
            match replaces_nginx
                || self.annotations.has("auth-secret")
                || self.annotations.text(name) == Some("")
            {
                true => self.warn(name, "has no auth-url", "add auth-url. Remove this annotation only if the route is meant to need no auth server"),
                false => self.refuse(
                    name,
                    "has no auth-url",
                    "add one, or remove this annotation if the route is meant to be open",
                ),
            }
        }
        Access {
            limits: self.limits(),
            ip_list,
            passwords: self.passwords(),
            told: Vec::new(),
        }
    }

    fn limits(&self) -> Vec<Filter> {
        let (annotations, global) = (self.annotations, self.inputs.global);
        let multiplier = annotations
            .positive("limit-burst-multiplier")
            .unwrap_or(BURST_MULTIPLIER);
        let rate = |seconds, count: u32| LimitKind::Rate {
            interval: Duration::from_secs(seconds) / count,
            burst: count.saturating_mul(multiplier),
        };
        let all = [
            (
                "limit-rps",
                annotations
                    .positive("limit-rps")
                    .map(|count| rate(1, count)),
                global.rate_status,
            ),
            (
                "limit-rpm",
                annotations
                    .positive("limit-rpm")
                    .map(|count| rate(60, count)),
                global.rate_status,
            ),
            (
                "limit-connections",
                annotations
                    .positive("limit-connections")
                    .map(LimitKind::InFlight),
                global.crowd_status,
            ),
        ];
        let limits = all.into_iter().filter_map(|(name, measure, status)| {
            Some(Filter::RateLimit(Arc::new(Limit {
                measure: measure?,
                account: stable_hash(&format!("{} {name}", self.owner)) as u64,
                exempt: Networks(annotations.networks("limit-allowlist")),
                status: if annotations.is_ours(name) {
                    StatusCode::TOO_MANY_REQUESTS
                } else {
                    status
                },
            })))
        });
        limits.collect()
    }

    /// For a rule of this host.
    pub(super) fn access_controls(
        &mut self,
        access: &Access,
        host: Option<&HostPattern>,
        authenticates: bool,
    ) -> Vec<Filter> {
        let mut filters = access.limits.clone();
        let ip_list =
            (!access.ip_list.0.is_empty()).then(|| Filter::IpAccess(access.ip_list.clone().into()));
        let (call, is_one_enough) = (
            self.auth_call(access, host),
            self.annotations.is("satisfy", "any"),
        );
        if !authenticates || (call.is_none() && access.passwords.is_none()) {
            let trusted = call.into_iter().flat_map(|call| call.copied);
            filters.extend(
                ip_list.into_iter().chain(
                    trusted.map(|name| Filter::RequestHeader(HeaderEdit::RemoveAlike(name))),
                ),
            );
            return filters;
        }
        filters.extend(ip_list.filter(|_| !is_one_enough));
        filters.push(Filter::Authenticate(Arc::new(Auth {
            sign_in: call.as_ref().and_then(|_| self.sign_in()),
            passwords: access.passwords.clone(),
            call,
            or_address: is_one_enough.then(|| access.ip_list.clone()),
        })));
        filters
    }

    fn auth_call(&mut self, access: &Access, host: Option<&HostPattern>) -> Option<ExternalAuth> {
        let destination = self.auth_server(host)?;
        for name in NEVER_EMPTY_IN_CALLS {
            if self.annotations.text(name) == Some("") {
                self.refuse(name, "is empty", FILL_IN);
            }
        }
        let own: [(_, Template); 8] = [
            (
                "x-original-url",
                origin(Variable::AskedHost).then(Variable::AskedTarget),
            ),
            ("x-original-uri", Variable::AskedTarget.into()),
            ("x-original-method", Variable::Method.into()),
            (
                "x-auth-request-redirect",
                self.optional_template("auth-request-redirect")
                    .unwrap_or(Variable::AskedTarget.into()),
            ),
            ("x-real-ip", Variable::ClientAddress.into()),
            ("x-sent-from", "nginx-ingress-controller".into()),
            // Auth servers that know other proxies believe these two.
            ("x-forwarded-uri", Template::default()),
            ("x-forwarded-method", Template::default()),
        ];
        let mut headers: Vec<_> = own
            .map(|(name, value)| (HeaderName::from_static(name), value))
            .into();
        headers.extend(access.told.iter().cloned());
        for (name, value) in self.headers_in("auth-proxy-set-headers") {
            headers.extend(
                self.vital_template("auth-proxy-set-headers", value)
                    .map(|value| (name, value)),
            );
        }
        for filter in self.snippet("auth-snippet", Level::ExternalAuth).requests {
            match filter {
                Filter::SetRequestHeader(name, value) => headers.push((name, value)),
                _ => self.refuse(
                    "auth-snippet",
                    "the call's Host cannot be set",
                    "name that host in auth-url",
                ),
            }
        }
        let names = values::list(
            self.annotations
                .text("auth-response-headers")
                .unwrap_or_default(),
        );
        let copied = names.filter_map(|name| {
            let field = HeaderEdit::field(name, "");
            if field.is_none() {
                self.refuse(
                    "auth-response-headers",
                    format_args!("{} is not a header that can be copied", Quoted(name)),
                    "put commas between names",
                );
            }
            Some(field?.0)
        });
        Some(ExternalAuth {
            copied: copied.collect(),
            destination,
            method: self
                .annotations
                .text("auth-method")
                .and_then(|text| text.to_ascii_uppercase().parse().ok())
                .unwrap_or(Method::GET),
            headers,
            always_sets_cookies: self.annotations.is_on("auth-always-set-cookie"),
            cache: self.auth_cache(),
        })
    }

    fn sign_in(&mut self) -> Option<Template> {
        let (url, text) = (
            self.location_in("auth-signin")?,
            self.annotations.text("auth-signin")?,
        );
        let parameter = self
            .annotations
            .text("auth-signin-redirect-param")
            .unwrap_or("rd");
        let query = text.split_once('?').map(|(_, query)| query);
        if query
            .into_iter()
            .flat_map(|query| query.split('&'))
            .filter_map(|pair| pair.split_once('='))
            .any(|(name, value)| name == parameter && !value.is_empty())
        {
            return Some(url);
        }
        let back = origin(Variable::AskedHost)
            .then(Template::from(Variable::AskedTarget).escaped(Escape::AllButUnreserved));
        Some(
            url.then(if query.is_some() { "&" } else { "?" })
                .then(parameter)
                .then("=")
                .then(back),
        )
    }

    fn auth_cache(&mut self) -> Option<AuthCache> {
        // These say which responses must not be cached, and we do not run them.
        let snippet = self.annotations.text("auth-snippet").unwrap_or_default();
        if snippet.contains("proxy_no_cache") || snippet.contains("proxy_cache") {
            return None;
        }
        let key = self.template(self.annotations.text("auth-cache-key")?);
        let key = key
            .map_err(|fault| self.warn("auth-cache-key", fault, variables::FIX))
            .ok()?;
        let lifetimes: Option<Vec<_>> = values::list(
            self.annotations
                .text("auth-cache-duration")
                .unwrap_or(CACHE_DURATION),
        )
        .map(lifetimes)
        .collect();
        if lifetimes.is_none() {
            self.warn(
                "auth-cache-duration",
                "is not valid, so nothing is cached",
                "write statuses and a time, such as 200 401 5m",
            );
        }
        Some(AuthCache {
            key,
            lifetimes: lifetimes?.concat(),
        })
    }
}

fn lifetimes(text: &str) -> Option<Vec<(Option<StatusCode>, Duration)>> {
    let (codes, time) = text.rsplit_once(' ').unwrap_or(("200 301 302", text));
    let time = values::time(time)?;
    let status = |code| {
        if code == "any" {
            Some(None)
        } else {
            values::status(code).map(Some)
        }
    };
    codes
        .split_whitespace()
        .map(|code| Some((status(code)?, time)))
        .collect()
}
