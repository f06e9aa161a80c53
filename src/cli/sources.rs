//! The flags that say which objects to read.

use std::path::PathBuf;

use crate::api::{Kind, ObjectKey};
use crate::control::{Input, Options};
use crate::model::Name;
use crate::source::cluster::{NamespacedName, parse_name};

#[derive(Debug, clap::Args)]
pub(super) struct SourceArgs {
    /// Read manifests from this file or folder instead of a cluster (repeatable)
    #[arg(
        long,
        env = "GUNWALE_FROM",
        value_name = "FILE|DIR",
        conflicts_with = "context"
    )]
    from: Vec<PathBuf>,

    /// The kubeconfig context to use [default: the current one, or the pod's service account]
    #[arg(long, env = "GUNWALE_CONTEXT", value_name = "NAME")]
    context: Option<String>,

    /// Read only this namespace (repeatable) [default: all]
    #[arg(long, env = "GUNWALE_WATCH_NAMESPACE", value_name = "NAME", value_delimiter = ',', value_parser = name)]
    watch_namespace: Vec<Name>,

    /// Serve only this IngressClass (repeatable) [default: those with the controller
    /// gunwale.dev/ingress; with --from, every Ingress]
    #[arg(long, env = "GUNWALE_INGRESS_CLASS", value_name = "NAME", value_delimiter = ',', value_parser = name)]
    ingress_class: Vec<Name>,

    /// The TLS Secret for hosts that have no certificate [default: a self-signed one]
    #[arg(long, env = "GUNWALE_DEFAULT_CERTIFICATE", value_name = "NS/NAME", value_parser = secret)]
    default_certificate: Option<ObjectKey>,
}

impl SourceArgs {
    pub(super) fn into_options(self) -> Options {
        let input = match self.from.is_empty() {
            true => Input::Cluster {
                context: self.context,
            },
            false => Input::Files(self.from),
        };
        Options {
            namespaces: self.watch_namespace,
            classes: self.ingress_class,
            default_certificate: self.default_certificate,
            ..Options::new(input)
        }
    }
}

fn secret(text: &str) -> Result<ObjectKey, String> {
    let NamespacedName { namespace, name } = text.trim().parse()?;
    Ok(ObjectKey::new(Kind::Secret, namespace, name))
}

fn name(text: &str) -> Result<Name, String> {
    parse_name(text.trim()).map(Name::from)
}
