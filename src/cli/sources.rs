//! The flags that say which objects to read.

use std::path::PathBuf;

use crate::api::{Kind, ObjectKey};
use crate::control::{Input, Options};
use crate::model::Name;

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

fn secret(text: &str) -> Result<ObjectKey, &'static str> {
    let (namespace, secret) = text.split_once('/').ok_or("expected NAMESPACE/NAME")?;
    Ok(ObjectKey::new(
        Kind::Secret,
        name(namespace)?,
        name(secret)?,
    ))
}

fn name(text: &str) -> Result<Name, &'static str> {
    let text = text.trim();
    let is_label = |label: &str| {
        let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        !label.is_empty() && label.trim_matches('-') == label && label.bytes().all(is_allowed)
    };
    match text.len() <= 253 && text.split('.').all(is_label) {
        true => Ok(text.into()),
        false => Err("a name has lower-case letters and digits, joined by '-' or '.'"),
    }
}
