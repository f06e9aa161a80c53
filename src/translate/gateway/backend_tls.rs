//! Chooses the BackendTLSPolicy for a port, and translates it.

use std::collections::BTreeSet;

use rustls::pki_types::ServerName;

use super::resolver::{Context, Resolver, unknown_options, unsupported_kind};
use crate::api::gateway::{BackendTlsPolicy, Reference, Resource, Spec};
use crate::api::{Finding, Kind, Meta, ObjectKey, Quoted};
use crate::model::{BackendTls, Name, PeerNames, ServicePort};
use crate::translate::core::services::find_numbered;

pub(super) struct ParsedPolicy {
    /// The error says why the policy is not accepted.
    pub tls: Result<BackendTls, Finding>,
    pub unresolved: Vec<Finding>,
}

/// Returns `None` if no policy applies. All the Service's policies are added to `seen`, so that
/// each gets a status.
pub(super) fn for_backend(
    service: &ObjectKey,
    port: &ServicePort,
    resolver: &mut Resolver<'_>,
    seen: &mut BTreeSet<ObjectKey>,
) -> Option<Result<BackendTls, Finding>> {
    let context = resolver.context;
    let chosen = for_port(service, port, context);
    let mut result = None;
    for Resource { meta, spec, .. } in context.catalog.applying_to(service) {
        let Spec::BackendTlsPolicy(policy) = spec else {
            continue;
        };
        seen.insert(meta.key.clone());
        let mut own = Resolver::new(context);
        let parsed = read(meta, policy, &mut own);
        resolver.diagnostics.uses.append(&mut own.diagnostics.uses);
        if chosen == Some(&meta.key) {
            resolver.is_pending |= own.is_pending;
            let message = format!("{} is not valid, so {service} gets no requests", meta.key);
            let invalid = Finding::error("InvalidPolicy", message).fix("see its status");
            result = Some(parsed.tls.or(Err(invalid)));
        }
    }
    result
}

/// A policy that names the port outranks a policy for the whole Service.
pub(super) fn for_port<'w>(
    service: &ObjectKey,
    port: &ServicePort,
    context: &Context<'w>,
) -> Option<&'w ObjectKey> {
    let name = context
        .services
        .get(service)
        .and_then(|found| find_numbered(found, port)?.name.as_ref());
    name.and_then(|name| oldest_policy(service, Some(name), context))
        .or_else(|| oldest_policy(service, None, context))
}

/// The oldest policy with exactly this target.
fn oldest_policy<'w>(
    service: &ObjectKey,
    section: Option<&Name>,
    context: &Context<'w>,
) -> Option<&'w ObjectKey> {
    let is_same = |target: &Reference| {
        target.key(service, &[Kind::Service]).as_ref() == Some(service)
            && target.section.as_ref() == section
    };
    let mut policies = context.catalog.applying_to(service).into_iter();
    let found = policies.find(|one| matches!(&one.spec, Spec::BackendTlsPolicy(policy) if policy.targets.iter().any(is_same)));
    found.map(|policy| &policy.meta.key)
}

pub(super) fn read(
    meta: &Meta,
    policy: &BackendTlsPolicy,
    resolver: &mut Resolver<'_>,
) -> ParsedPolicy {
    let field = "spec.validation.caCertificateRefs";
    let resolve_cas = resolver.resolve_cas(&meta.key, &policy.cas, field, "InvalidKind");
    let invalid =
        |field: &str, message: &str, fix| Finding::error("Invalid", message).fix(fix).at(field, 0);
    let cas = match policy.trusts_system {
        _ if !meta.problems.is_empty() => Err(invalid("", "a part of it cannot be read", "")),
        _ if ServerName::try_from(&*policy.hostname).is_err() => Err(invalid(
            "spec.validation.hostname",
            &format!("{} is not a host name", Quoted(&policy.hostname)),
            "correct it",
        )),
        true if !policy.cas.is_empty() => Err(invalid(
            field,
            "is set together with wellKnownCACertificates",
            "remove one",
        )),
        true => resolver.context.services.system.ca_bundle().ok_or_else(|| {
            invalid(
                "spec.validation.wellKnownCACertificates",
                "this system trusts no CA",
                "mount a bundle, and name it in SSL_CERT_FILE",
            )
        }),
        false => resolve_cas.cas.ok_or_else(|| {
            Finding::error("NoValidCACertificate", "has no valid CA")
                .fix("name a ConfigMap with a ca.crt")
                .at(field, 0)
        }),
    };
    if policy.has_options {
        resolver.report(unknown_options().at("spec.options", 0));
    }
    let tls = cas.map(|cas| BackendTls {
        names: match policy.subject_alt_names.is_empty() {
            true => PeerNames::ServerName,
            false => PeerNames::OneOf(policy.subject_alt_names.to_vec()),
        },
        ..BackendTls::new(policy.hostname.clone(), Some(cas))
    });
    ParsedPolicy {
        tls,
        unresolved: resolve_cas.errors,
    }
}

/// Returns the error for each target that the policy does not apply to.
pub(super) fn target_errors(
    key: &ObjectKey,
    policy: &BackendTlsPolicy,
    context: &Context<'_>,
) -> Vec<Finding> {
    let error = |target: &Reference| {
        let Some(service) = target.key(key, &[Kind::Service]) else {
            return Some(unsupported_kind("Invalid", target).fix("name a Service"));
        };
        if let Some((found, section)) = context.services.get(&service).zip(target.section.as_ref())
            && !found
                .ports
                .iter()
                .any(|port| port.name.as_ref() == Some(section))
        {
            let message = format!("{service} has no port named {}", Quoted(section));
            return Some(Finding::error("TargetNotFound", message).fix("correct sectionName"));
        }
        let older = oldest_policy(&service, target.section.as_ref(), context)
            .filter(|oldest_policy| *oldest_policy != key)?;
        let message = format!("the older {older} has the same target");
        Some(Finding::error("Conflicted", message).fix("remove one of them"))
    };
    let targets = policy.targets.iter().enumerate();
    targets
        .filter_map(|(index, target)| {
            Some(error(target)?.at(format!("spec.targetRefs[{index}]"), target.line))
        })
        .collect()
}
