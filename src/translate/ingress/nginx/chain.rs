//! Puts a rule's filters in the order in which nginx would apply them.

use std::sync::Arc;

use super::access::Access;
use super::balancing::{BalancingByPort, PortName};
use super::builder::Builder;
use super::snippet::{Snippet, SnippetContext};
use super::subrequests::without_own_error_backend;
use crate::model::{
    ApplyWhen, BodyFilter, Filter, ForwardOptions, HostPattern, Labels, Name, Rule, Template,
};
use crate::translate::annotations::memo::Memo;
use crate::translate::annotations::{values, variables};
use crate::translate::ingress::hosts::MergeOptions;

/// What is the same for all of an Ingress's rules.
pub(super) struct FilterChain {
    /// The filters that never respond, then the controller's access controls. The host's filters
    /// follow.
    setup: Vec<Filter>,
    early: Vec<Filter>,
    /// An annotation may read the numbered groups of a rule's regex.
    pub reads_groups: bool,
    script: Snippet,
    pub access: Access,
    late: Vec<Filter>,
    forward_options: Option<Arc<ForwardOptions>>,
    // The remaining parts are built when a rule first needs them, because their findings apply only
    // then.
    rewrite: Memo<Option<Vec<Filter>>>,
    to_https: Memo<Filter>,
    mirror: Memo<Option<Filter>, Option<HostPattern>>,
    pub balancing: BalancingByPort,
}

/// A rule as it is written in the Ingress.
pub(crate) struct IngressRuleInfo<'a> {
    /// `None` for a default backend that is for any host.
    pub host: Option<&'a HostPattern>,
    pub path: &'a str,
    pub is_default: bool,
    /// False for a default backend that `rewrite-target` does not apply to.
    pub is_rewritten: bool,
    pub is_exact: bool,
    pub service: Name,
    pub port: Name,
}

impl IngressRuleInfo<'_> {
    pub(super) fn port_name(&self) -> PortName {
        (self.service.clone(), self.port.clone())
    }

    pub(super) fn label(&self, namespace: &str) -> Name {
        match &*self.service {
            "" => "upstream-default-backend".into(),
            service => format!("{namespace}-{service}-{}", self.port).into(),
        }
    }
}

impl FilterChain {
    /// Returns the snippet steps and fixed redirects that keep requests from the backend.
    pub(super) fn access_control_steps(&self) -> impl Iterator<Item = &Filter> {
        (self.script.internal.iter())
            .chain(&self.script.steps)
            .filter(|step| step.controls_access())
    }

    pub(super) fn matches_again(&self) -> bool {
        self.script.matches_again
    }

    /// Whether every request is answered without a backend.
    pub(super) fn always_answers(&self) -> bool {
        Filter::ungrouped(&self.script.steps)
            .into_iter()
            .any(|step| matches!(step, Filter::Respond(_)))
    }
}

impl Builder<'_> {
    pub(super) fn chain(&mut self, own: &ForwardOptions) -> FilterChain {
        let (annotations, global) = (self.annotations, self.global);
        let mut script = self.snippet("configuration-snippet", SnippetContext::Location);
        script.extend(&global.location_script);
        if let Some(redirect) = self.fixed_redirect() {
            script.add_step(redirect);
        }
        let own_headers = self.take_location_headers(&mut script);
        let mut script = script.grouped();
        self.note_unbuffered_rate();
        let skips_log = annotations.is_off("enable-access-log");
        // nginx never buffers a request for a gRPC backend, which may be a stream of any type.
        let is_buffered = (annotations.is("proxy-request-buffering", "on")
            || self.uses_http10()
            || self.reads_for_mirror())
            && !annotations.is("backend-protocol", "GRPC")
            && !annotations.is("backend-protocol", "GRPCS");
        let setup = [
            global.setup.clone(),
            self.substitutions(),
            std::mem::take(&mut script.responses),
            match own_headers {
                Some(_) => Vec::new(),
                None => Filter::grouped(self.custom_headers()),
            },
            Vec::from_iter(self.error_pages()),
            Vec::from_iter(
                self.bandwidth_limit()
                    .map(BodyFilter::LimitBandwidth)
                    .map(Filter::Body),
            ),
            Vec::from_iter(skips_log.then_some(Filter::SkipAccessLog)),
            // `block-cidrs` comes after the redirects, as a rule's own address lists do.
            global.access_controls[global.blocked.len()..].to_vec(),
        ];
        let max_body_size = annotations
            .text("proxy-body-size")
            .and_then(values::size)
            .filter(|&size| size > 0);
        let late = [
            std::mem::take(&mut script.after_auth),
            global.requests.clone(),
            Vec::from_iter(self.upstream_host()),
            std::mem::take(&mut script.requests),
            Vec::from_iter(is_buffered.then_some(Filter::Body(BodyFilter::BufferRequest))),
        ];
        let body_limit = Vec::from_iter(
            max_body_size
                .map(BodyFilter::LimitRequest)
                .map(Filter::Body),
        );
        FilterChain {
            setup: setup.concat(),
            early: [
                Vec::from_iter(script.internal.clone()),
                Vec::from_iter(own_headers),
                body_limit,
                self.cors(),
            ]
            .concat(),
            reads_groups: false,
            access: self.access(&script.ip_list),
            script,
            late: late.concat(),
            forward_options: self.forward_options(own),
            rewrite: Memo::default(),
            to_https: Memo::default(),
            mirror: Memo::default(),
            balancing: BalancingByPort::default(),
        }
    }

    /// In nginx, a location's headers replace the server's, and are not set if the server responds.
    fn take_location_headers(&mut self, script: &mut Snippet) -> Option<Filter> {
        self.compat()?;
        let is_for_every_response = |filter: &mut Filter| {
            (filter.response_edits().iter()).any(|one| one.apply_when != ApplyWhen::FromBackend)
        };
        let mut edits = Vec::from_iter(script.responses.extract_if(.., is_for_every_response));
        edits.first()?;
        edits.extend(self.custom_headers());
        let edits = Vec::from_iter(edits.iter().flat_map(Filter::response_edits).cloned());
        Some(Filter::LateResponseHeaders(edits.into()))
    }

    /// `rule` is as it would be without nginx's annotations.
    pub(super) fn complete(
        &mut self,
        chain: &FilterChain,
        written: &IngressRuleInfo<'_>,
        mut rule: Rule,
    ) -> (Rule, MergeOptions) {
        let (annotations, global) = (self.annotations, self.global);
        let path = written.path;
        let is_under = |starts: &[Name]| starts.iter().any(|start| path.starts_with(&**start));
        let below = (self.rewrites_only_below(path, written.is_exact)).then(|| format!("{path}/"));
        let rewrite = (written.is_rewritten)
            .then(|| self.rewrite(below.as_deref().unwrap_or(path), &chain.rewrite))
            .flatten();
        let mut steps = [
            Vec::from_iter(self.keep_groups(path, chain.reads_groups)),
            chain.early.clone(),
            chain.script.steps.clone(),
            std::mem::take(&mut rule.filters),
        ]
        .concat();
        steps.extend(rewrite.map(|rewrite| chain.script.with_break(rewrite)));
        steps.extend(chain.script.end_of_location());
        steps.extend(chain.script.inputs.iter().cloned());
        let mut if_tls = None;
        let mut to_https = || self.memoized(&chain.to_https, (), |builder| builder.to_https());
        if !is_under(&global.no_tls_redirect_paths) {
            if annotations.is_on("force-ssl-redirect") {
                steps.push(to_https());
            } else if annotations.is_on("ssl-redirect") {
                if_tls = Some((steps.len(), to_https()));
            }
        }
        steps.extend(global.blocked.iter().cloned());
        let authenticates = !is_under(&global.no_auth_paths);
        steps.extend(self.access_controls(&chain.access, written.host, authenticates));
        steps.extend(
            self.memoized(&chain.mirror, written.host.cloned(), |builder| {
                builder.mirror(written.host)
            }),
        );
        steps.extend(chain.late.iter().cloned());
        let balancing = self.balancing(&chain.balancing, written);
        self.forward_while_missing(written, &mut rule.action);
        if !written.service.is_empty() {
            let mut forward = |backend| self.forward(backend, balancing.uses_cluster_ip);
            rule.action.replace_backends(&mut forward);
        }
        steps.extend(self.balancing_filters(&balancing, written, &rule.action));
        rule.filters = self.label_filters(written);
        rule.filters.extend(chain.setup.iter().cloned());
        if written.service.is_empty() && self.compat().is_some() {
            rule.filters.iter_mut().for_each(without_own_error_backend);
        }
        let setup = rule.filters.len();
        rule.filters.extend(steps);
        rule.forward_options.clone_from(&chain.forward_options);
        let merge_options = MergeOptions {
            setup,
            if_tls: if_tls.map(|(index, filter)| (setup + index, filter)),
            has_own_ip_list: !chain.access.policy.ip_list.0.is_empty(),
            ..MergeOptions::default()
        };
        (rule, merge_options)
    }

    /// Returns the filters that name the rule in metrics and templates.
    pub(super) fn label_filters(&self, written: &IngressRuleInfo<'_>) -> Vec<Filter> {
        let values = [written.path, &written.service, &written.port];
        let variables = variables::RULE_VARIABLES
            .into_iter()
            .zip(values)
            .filter(|_| self.uses_rule_variables);
        let labels = self.compat().map(|_| Labels {
            host: match written.host {
                None | Some(HostPattern::Any) => "_".into(),
                Some(host) => host.to_string().into(),
            },
            path: written.path.into(),
            service: written.service.clone(),
            port: written.port.clone(),
            backend: written.label(&self.owner.namespace),
            canary: "".into(),
        });
        let variables =
            variables.map(|(name, value)| Filter::SetVariable(name.into(), Template::from(value)));
        labels
            .map(|labels| Filter::Label(labels.into()))
            .into_iter()
            .chain(variables)
            .collect()
    }
}
