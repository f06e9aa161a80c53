//! A route, and what it does: forward, redirect or respond.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, StatusCode};

use super::BootstrapBuilder;
use super::cluster::{Cluster, Usage};
use super::headers::HeaderEdits;
use super::http_filters::Overrides;
use super::listener::targets;
use super::manager::{self, ConnectionManager};
use super::matching::{self, safe_regex};
use super::proto::Field;
use super::retries::{self, RetryPolicy};
use super::secrets::DataSource;
use super::timeouts;
use crate::model::{
    Action, ApplyWhen, Filter, ForwardOptions, Http1Options, Mirror, Name, Origin, PathEdit,
    Redirect, RedirectPort, Rewrite, Rule, Variable, WeightedBackend,
};
use crate::wire::host;

const REDIRECT_CODES: [(&str, StatusCode); 5] = [
    ("MOVED_PERMANENTLY", StatusCode::MOVED_PERMANENTLY),
    ("FOUND", StatusCode::FOUND),
    ("SEE_OTHER", StatusCode::SEE_OTHER),
    ("TEMPORARY_REDIRECT", StatusCode::TEMPORARY_REDIRECT),
    ("PERMANENT_REDIRECT", StatusCode::PERMANENT_REDIRECT),
];

/// What a route inherits from the levels above it.
pub(super) struct Inherited<'a> {
    pub(super) manager: &'a ConnectionManager,
    pub(super) origin: Origin,
    /// The header edits of the virtual host and of the route configuration.
    pub(super) edits: [HeaderEdits; 2],
    pub(super) specific_edits_win: bool,
    /// What the same two levels say about the HTTP filters.
    pub(super) overrides: [&'a Overrides; 2],
    pub(super) retries: Option<RetryPolicy>,
}

impl Inherited<'_> {
    fn edits_with(
        &self,
        cluster: HeaderEdits,
        route: &HeaderEdits,
        when: ApplyWhen,
    ) -> impl Iterator<Item = Filter> + use<> {
        let [host, config] = self.edits.clone();
        let mut levels = [route.clone(), host, config];
        if self.specific_edits_win {
            levels.reverse();
        }
        [cluster]
            .into_iter()
            .chain(levels)
            .flat_map(move |edits| edits.into_filters(when))
    }

    fn upgrade_filter(&self, own: Vec<(Name, bool)>) -> Filter {
        let mut states =
            std::collections::BTreeMap::from_iter(self.manager.upgrades.iter().cloned());
        states.extend(own);
        Filter::AllowUpgrades(
            states
                .into_iter()
                .filter_map(|(name, on)| on.then_some(name))
                .collect(),
        )
    }
}

impl BootstrapBuilder<'_> {
    pub(super) fn route(&mut self, field: &Field<'_>, inherited: &Inherited<'_>) -> Option<Rule> {
        field.skip(&["name", "metadata", "decorator"]);
        field.skip_with_warning(&["per_request_buffer_limit_bytes", "stat_prefix"]);
        let (matched, edits) = (
            matching::read(&field.required("match")),
            HeaderEdits::read(field),
        );
        let (kind, action) = field.required_one_of(&["route", "redirect", "direct_response"])?;
        let filters = inherited.filters_of_route(field, (kind == "route").then_some(&action));
        let Some(matched) = matched else {
            action.mark_read();
            return None;
        };
        let mut rule = Rule {
            conditions: matched.conditions,
            filters,
            ..Rule::refusing(inherited.origin.clone(), matched.path)
        };
        if kind == "route" {
            return Some(self.forward(rule, &action, matched.prefix_length, &edits, inherited));
        }
        rule.filters.push(inherited.upgrade_filter(Vec::new()));
        rule.filters.extend(inherited.edits_with(
            HeaderEdits::default(),
            &edits,
            ApplyWhen::NoFailure,
        ));
        rule.action = match kind {
            "redirect" => {
                let port = inherited.manager.redirect_port;
                Action::Redirect(redirect(&action, matched.prefix_length, port).into())
            }
            _ => self.respond(&action)?,
        };
        Some(rule)
    }

    fn forward(
        &mut self,
        mut rule: Rule,
        field: &Field<'_>,
        prefix_length: Option<usize>,
        edits: &HeaderEdits,
        inherited: &Inherited<'_>,
    ) -> Rule {
        let manager = inherited.manager;
        let note = |name, variable| {
            (manager.adds_envoy_headers)
                .then(|| Filter::set_request_header(HeaderName::from_static(name), variable))
        };
        rule.filters
            .push(inherited.upgrade_filter(manager::upgrades(field)));
        let rewrite = field.one_of(&["prefix_rewrite", "regex_rewrite"]);
        if let Some(edit) = rewrite.and_then(|(kind, field)| path_edit(kind, &field, prefix_length))
        {
            rule.filters
                .extend(note("x-envoy-original-path", Variable::Target));
            rule.filters.push(Filter::Rewrite(Rewrite::Path(edit)));
        }
        let retries = retries::read(field).or_else(|| inherited.retries.clone());
        let retries = retries.unwrap_or_default();
        let timeouts = timeouts::read(field, retries.per_try_timeout, manager);
        rule.filters.extend(timeouts.filters);
        field.only_defaults(&[("priority", "DEFAULT")]);
        let mirrors = self.mirrors(field);

        let host_rewrite = field.one_of(&["host_rewrite_literal", "auto_host_rewrite"]);
        let (mut connect_timeout, mut http1) = (Duration::ZERO, Http1Options::default());
        let shares = targets(field).into_iter().filter_map(|target| {
            let own_edits = target
                .item
                .as_ref()
                .map(HeaderEdits::read)
                .unwrap_or_default();
            let own_host = target
                .item
                .and_then(|item| item.one_of(&["host_rewrite_literal"]));
            let cluster = self.use_cluster(&target.cluster, Usage::Requests)?;
            connect_timeout = connect_timeout.max(cluster.connect_timeout);
            let limits = [http1.max_requests, cluster.max_requests_per_connection];
            http1.max_requests = limits.into_iter().flatten().min();
            let when = ApplyWhen::NoDirectSuccess;
            let mut filters: Vec<_> = inherited.edits_with(own_edits, edits, when).collect();
            if let Some(host) = own_host
                .as_ref()
                .or(host_rewrite.as_ref())
                .and_then(|(kind, field)| new_host(kind, field, cluster))
            {
                // Envoy omits this header for a weighted cluster's own rewrite.
                filters.extend(
                    note("x-envoy-original-host", Variable::Host).filter(|_| own_host.is_none()),
                );
                filters.push(Filter::Rewrite(Rewrite::Host(host.into())));
            }
            filters.extend(mirrors.iter().cloned());
            let action = cluster.forward(&mut filters);
            Some(WeightedBackend {
                weight: target.weight,
                filters,
                action,
            })
        });
        let shares = shares.collect();
        let idle_timeout = field
            .get("idle_timeout")
            .timeout()
            .or(Some(manager.stream_idle_timeout));
        rule.forward_options = Some(Arc::new(ForwardOptions {
            connect_timeout: Some(connect_timeout),
            reply_timeout: idle_timeout,
            stream_idle_timeout: idle_timeout,
            total_timeout: timeouts.total,
            attempt_timeout: timeouts.per_try,
            attempt_ends_at_headers: true,
            upload_timeout: manager.request_timeout,
            retries: Some(retries.count),
            retry: retries.retry,
            http1,
            ..ForwardOptions::default()
        }));
        let mut rule = rule.with_backends(shares);
        // A response edit applies only if the request has reached it, and a filter's denial needs
        // the edits too.
        (rule.filters).sort_by_key(|filter| !matches!(filter, Filter::ResponseHeader(_)));
        rule
    }

    fn mirrors(&mut self, route: &Field<'_>) -> Vec<Filter> {
        let policies = route.get("request_mirror_policies").items();
        policies.iter().filter_map(|one| self.mirror(one)).collect()
    }

    fn mirror(&mut self, policy: &Field<'_>) -> Option<Filter> {
        policy.skip_with_warning(&["trace_sampled"]);
        let keeps_host = policy.get("disable_shadow_host_suffix_append").is_true();
        let fraction = policy.get("runtime_fraction").runtime_fraction();
        let cluster = self.use_cluster(&policy.required("cluster"), Usage::Requests)?;
        Some(Filter::Mirror(Arc::new(Mirror {
            backend: cluster.backend.clone(),
            fraction: fraction.unwrap_or((1, 1)),
            url: None,
            host_suffix: (!keeps_host).then_some("-shadow"),
            copies_body: true,
            adds_forwarded_headers: true,
        })))
    }

    fn respond(&mut self, field: &Field<'_>) -> Option<Action> {
        let body = DataSource::read(&field.get("body")).map(|data| data.content(self.inputs));
        let status = field.required("status").number(200..=599)?;
        let status = StatusCode::from_u16(status.try_into().ok()?).ok()?;
        Some(match body.transpose() {
            Ok(body) => Action::Respond(status, body.map(Bytes::from_owner).unwrap_or_default()),
            Err(error) => {
                self.inputs.wanted.missing.insert(error);
                Action::Refuse
            }
        })
    }
}

fn new_host(kind: &str, field: &Field<'_>, cluster: &Cluster) -> Option<HeaderValue> {
    if kind == "host_rewrite_literal" {
        return authority(field)?.try_into().ok();
    }
    match Vec::from_iter(&cluster.host_names)[..] {
        _ if !field.is_true() => None,
        [] => None,
        [name] => (**name).try_into().ok(),
        _ => field.refused("is not supported for a cluster of several names"),
    }
}

fn authority<'a>(field: &Field<'a>) -> Option<&'a str> {
    field.parse("a host, with or without a port", |text| {
        host::name_and_port(text).map(|_| text)
    })
}

fn url_text<'a>(field: &Field<'a>) -> Option<&'a str> {
    field.parse("fit for a URL; write other characters as %XX", |text| {
        text.bytes()
            .all(|byte| byte.is_ascii_graphic() && byte != b'#')
            .then_some(text)
    })
}

fn path_edit(kind: &str, field: &Field<'_>, prefix_length: Option<usize>) -> Option<PathEdit> {
    if kind == "regex_rewrite" {
        let substitution = url_text(&field.get("substitution")).unwrap_or_default();
        let pattern = safe_regex(&field.required("pattern"))?;
        let replacement = replacement(substitution, pattern.captures_len()).or_else(|| {
            field.refused("has a \\ in its substitution that names no group of the pattern")
        })?;
        return Some(PathEdit::Regex(pattern, replacement.into()));
    }
    let text = url_text(field).filter(|text| !text.is_empty())?.into();
    Some(match prefix_length.filter(|_| kind == "prefix_rewrite") {
        Some(length) => PathEdit::Start(length, text),
        None => PathEdit::Whole(text),
    })
}

/// RE2 writes a group `\1`.
fn replacement(substitution: &str, groups: usize) -> Option<String> {
    let (mut text, mut characters) = (String::new(), substitution.chars());
    while let Some(character) = characters.next() {
        match character {
            '$' => text.push_str("$$"),
            '\\' => match characters.next()? {
                '\\' => text.push('\\'),
                digit => {
                    let group = digit
                        .to_digit(10)
                        .filter(|&group| (group as usize) < groups)?;
                    text += &format!("${{{group}}}");
                }
            },
            other => text.push(other),
        }
    }
    Some(text)
}

fn redirect(field: &Field<'_>, prefix_length: Option<usize>, usual_port: RedirectPort) -> Redirect {
    let code = field
        .get("response_code")
        .choice(&REDIRECT_CODES.map(|(name, _)| name));
    let status = REDIRECT_CODES.iter().find(|(name, _)| Some(*name) == code);
    let uses_tls = match field.one_of(&["https_redirect", "scheme_redirect"]) {
        Some(("https_redirect", flag)) => flag.is_true().then_some(true),
        Some((_, scheme)) => scheme
            .choice(&["http", "https"])
            .map(|scheme| scheme == "https"),
        None => None,
    };
    let host = authority(&field.get("host_redirect")).map(Name::from);
    let port = match field.get("port_redirect").port() {
        Some(port @ 1..) => RedirectPort::Set(port),
        _ if host.is_some() => RedirectPort::Omit,
        _ => usual_port,
    };
    let path = field.one_of(&["path_redirect", "prefix_rewrite", "regex_rewrite"]);
    let path = path.and_then(|(kind, field)| path_edit(kind, &field, prefix_length));
    let has_own_query = matches!(&path, Some(PathEdit::Whole(path)) if path.contains('?'));
    Redirect {
        status: status.map_or(StatusCode::MOVED_PERMANENTLY, |&(_, status)| status),
        uses_tls,
        host,
        port,
        path,
        keeps_query: !field.get("strip_query").is_true() && !has_own_query,
    }
}
