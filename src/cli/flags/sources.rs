//! The flags that say which objects to read.

use std::path::PathBuf;

use super::budgets::BudgetArgs;
use super::units::{size, switch};
use crate::api::{Kind, ObjectKey};
use crate::control::{Input, Options};
use crate::manifest;
use crate::model::{HostPattern, MAX_REGEX_SIZE, Name};
use crate::source::cluster::{NamespacedName, parse_name};
use crate::translate::{Grants, HostOwnership, RoutingOptions};

#[derive(Debug, clap::Args)]
pub(crate) struct InputArgs {
    /// Read manifests from this file or folder instead of a cluster (repeatable)
    #[arg(long, value_name = "FILE|DIR", conflicts_with = "context")]
    from: Vec<PathBuf>,

    /// The kubeconfig context to use [default: the current context, or the pod's service account]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// Read this namespace (repeatable) [default: all, for ingress and check]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = name)]
    watch_namespace: Vec<Name>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "What to serve")]
pub(crate) struct SourceArgs {
    #[command(flatten)]
    input: InputArgs,

    /// Serve only this IngressClass (repeatable) [default: every class with the controller
    /// gunwale.dev/ingress; with --from, every Ingress]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = name)]
    ingress_class: Vec<Name>,

    /// Match --ingress-class by name only, so that no permission to read IngressClasses is needed
    #[arg(long, value_parser = switch)]
    ignore_ingress_classes: bool,

    /// Gunwale's own namespace. Only its RoutePolicies may target a class [default: the namespace
    /// of the pod or the context; for check and explain, the namespace that the IngressClass names;
    /// with --from, any namespace]
    #[arg(long, value_name = "NAME", value_parser = name)]
    install_namespace: Option<Name>,

    /// The TLS Secret for hosts that have no certificate [default: a self-signed certificate]
    #[arg(long, visible_alias = "default-ssl-certificate", value_name = "NS/NAME", value_parser = secret)]
    default_certificate: Option<ObjectKey>,

    /// Let only this namespace serve a host, a wildcard such as *.example.com, or * (repeatable)
    #[arg(long, value_name = "HOST=NAMESPACE", value_delimiter = ',', value_parser = grant)]
    grant_host: Vec<(HostPattern, Name)>,

    /// Who may add rules and certificates to a host: the `namespace` that claimed it first, or
    /// any namespace (`shared`) [default: namespace; with --compat, shared]
    #[arg(long, value_name = "namespace|shared", value_parser = host_ownership)]
    host_ownership: Option<HostOwnership>,

    /// Record the owners of hosts in the ConfigMaps NAME-0, NAME-1 and so on [default: the Lease's
    /// name with -hosts added; for check and explain, the record that the IngressClass names]
    #[arg(long, value_name = "NS/NAME")]
    host_record: Option<NamespacedName>,

    /// Serve ExternalName Services. This lets a tenant reach anything that the proxy can reach
    #[arg(long, value_parser = switch)]
    external_names: bool,

    /// The maximum compiled size of a path regex; a rule with a larger regex is refused
    #[arg(long, value_name = "SIZE", default_value = "256KiB", value_parser = regex_size)]
    max_regex_size: usize,

    /// The maximum size of a file read with --from
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = file_size)]
    max_manifest_size: usize,

    /// The maximum nesting depth of a file read with --from
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = clap::value_parser!(u8).range(1..))]
    max_manifest_depth: u8,

    #[command(flatten)]
    budgets: BudgetArgs,
}

impl InputArgs {
    pub(crate) fn names_objects(&self) -> bool {
        !self.from.is_empty() || !self.watch_namespace.is_empty()
    }

    pub(crate) fn into_options(self) -> Options {
        let input = match self.from.is_empty() {
            true => Input::Cluster {
                context: self.context,
            },
            false => Input::Files(self.from),
        };
        Options {
            namespaces: self.watch_namespace,
            ..Options::new(input)
        }
    }
}

impl SourceArgs {
    pub(crate) fn files_mut(&mut self) -> &mut Vec<PathBuf> {
        &mut self.input.from
    }

    pub(crate) fn into_options(self) -> Options {
        Options {
            // With no class named, nothing would be served.
            reads_classes: !self.ignore_ingress_classes || self.ingress_class.is_empty(),
            classes: self.ingress_class,
            default_certificate: self.default_certificate,
            host_record: self.host_record,
            routing: RoutingOptions {
                own_namespace: self.install_namespace,
                host_ownership: self.host_ownership,
                grants: self.grant_host.into_iter().collect(),
                external_names: self.external_names,
                max_regex_size: self.max_regex_size,
                budgets: self.budgets.into(),
                ..RoutingOptions::default()
            },
            file_limits: manifest::Limits {
                file_size: self.max_manifest_size,
                depth: self.max_manifest_depth.into(),
            },
            ..self.input.into_options()
        }
    }
}

fn secret(text: &str) -> Result<ObjectKey, String> {
    Ok(text.trim().parse::<NamespacedName>()?.key(Kind::Secret))
}

pub(crate) fn name(text: &str) -> Result<Name, String> {
    parse_name(text.trim()).map(Name::from)
}

fn grant(text: &str) -> Result<(HostPattern, Name), String> {
    let expected = "expected HOST=NAMESPACE; for several namespaces, repeat it";
    let (host, namespace) = text.split_once('=').ok_or(expected)?;
    Ok((Grants::read_host(host.trim())?, name(namespace)?))
}

fn host_ownership(text: &str) -> Result<HostOwnership, &'static str> {
    match text.trim() {
        "namespace" => Ok(HostOwnership::Namespace),
        "shared" => Ok(HostOwnership::Shared),
        _ => Err("expected namespace or shared"),
    }
}

fn regex_size(text: &str) -> Result<usize, &'static str> {
    size(text, 1024..=MAX_REGEX_SIZE).ok_or("expected a size from 1KiB to 16MiB")
}

fn file_size(text: &str) -> Result<usize, &'static str> {
    size(text, 1024..=2 << 30).ok_or("expected a size from 1KiB to 2GiB")
}
