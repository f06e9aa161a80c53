//! What `check`, `explain` and `diff` share: the namespace, and the installed proxy's settings.

use std::error::Error;

use super::flags::edge::EdgeArgs;
use super::flags::settings::GivenFlags;
use super::flags::sources::name;
use super::flags::units::switch;
use crate::control::{Input, Options};
use crate::model::{Listener, Name};
use crate::source::cluster::{self, Cluster, Install};

const ADVICE: &str =
    "Only the flags given here are used, so repeat the proxy's flags, such as --gateway-api.";

#[derive(Debug, clap::Args)]
pub(super) struct OfflineArgs {
    /// The namespace to report on, and of the objects in files that name none [default: every
    /// namespace, or the context's if you may not list the cluster]
    #[arg(long, short, value_name = "NAME", value_parser = name)]
    namespace: Option<Name>,

    /// On a cluster, do not use the flags that the installed proxy has published
    #[arg(long, value_parser = switch)]
    ignore_installed_settings: bool,

    #[command(flatten)]
    given: GivenFlags,

    #[command(flatten)]
    pub(super) edge: EdgeArgs,
}

/// A proxy that is only imagined, so that nothing is served.
pub(super) struct Offline {
    pub(super) options: Options,
    pub(super) listeners: Vec<Listener>,
    /// Which settings are used.
    pub(super) notices: Vec<String>,
    pub(super) has_installed_settings: bool,
}

impl OfflineArgs {
    /// Uses only the flags that were given.
    pub(super) fn into_given(self) -> Offline {
        Offline::new(self.edge, self.namespace)
    }

    /// On a cluster, adds the installed proxy's flags. A flag that was given replaces the proxy's.
    pub(super) async fn resolve(self) -> Result<Offline, Box<dyn Error>> {
        let mut offline = Offline::new(self.edge, self.namespace.clone());
        let Input::Cluster { context } = offline.options.input.clone() else {
            return Ok(offline);
        };
        let cluster = Cluster::connect(cluster::Options {
            context,
            ..cluster::Options::default()
        })
        .await?;
        let namespace = (self.namespace.clone()).unwrap_or_else(|| cluster.context_namespace());
        if !self.ignore_installed_settings {
            let found = find_install(&cluster, &self.given, &offline.options, &namespace).await;
            match found.and_then(|install| with_settings(&install, &self.given, self.namespace)) {
                Ok(installed) => offline = installed,
                Err(cause) => offline.notices.push(format!("{cause} {ADVICE}")),
            }
        }
        // `kubectl apply` would put the objects there too.
        offline.options.default_namespace = Some(namespace);
        Ok(offline)
    }
}

impl Offline {
    fn new(edge: EdgeArgs, namespace: Option<Name>) -> Self {
        let (mut options, listeners) = edge.into_offline_options();
        options.report_namespace.clone_from(&namespace);
        options.default_namespace = namespace;
        Self {
            options,
            listeners,
            notices: Vec::new(),
            has_installed_settings: false,
        }
    }
}

/// The error is a sentence that says why no install is used.
async fn find_install(
    cluster: &Cluster,
    given: &GivenFlags,
    options: &Options,
    namespace: &Name,
) -> Result<Install, String> {
    let installs = cluster
        .installs(options.routing.own_namespace.as_ref())
        .await;
    let mut installs = installs
        .map_err(|cause| format!("The installed proxy's settings cannot be read: {cause}."))?
        .ok_or("This account may not look up the installed proxy's settings.")?;
    // An install without the flag takes every class and every namespace.
    let allows = |install: &Install, flag: &str, word: &str| {
        let prefix = format!("--{flag}=");
        let mut own = install
            .flags
            .iter()
            .flatten()
            .filter(|own| own.starts_with(&prefix))
            .peekable();
        own.peek().is_none() || own.any(|own| own == word)
    };
    for flag in ["ingress-class", "gateway-class"] {
        let words = given.words(flag);
        installs.retain(|one| {
            words.is_empty()
                || words
                    .iter()
                    .any(|word| allows(one, flag, &word.to_string_lossy()))
        });
    }
    let watches = |one: &Install| {
        allows(
            one,
            "watch-namespace",
            &format!("--watch-namespace={namespace}"),
        )
    };
    if installs.iter().any(watches) {
        installs.retain(watches);
    }
    if installs.len() > 1 {
        let names = Vec::from_iter(installs.iter().map(|one| &*one.lease.namespace)).join(", ");
        return Err(format!(
            "Gunwale is installed in several places ({names}); choose one with --ingress-class or --install-namespace."
        ));
    }
    installs.pop().ok_or_else(|| {
        "No installed proxy with published settings was found; if it has no IngressClass, give --install-namespace.".to_owned()
    })
}

fn with_settings(
    install: &Install,
    given: &GivenFlags,
    namespace: Option<Name>,
) -> Result<Offline, String> {
    let lease = format!("Lease {}/{}", install.lease.namespace, install.lease.name);
    let flags = install.flags.as_ref().ok_or_else(|| {
        format!("The proxy has not published its settings on {lease}, or this account may not read that Lease.")
    })?;
    // A migration report is about ingress-nginx's Ingresses, which this install does not serve.
    if given.has("compat") && !flags.iter().any(|flag| flag.starts_with("--compat=")) {
        return Err(format!("The proxy of {lease} runs without --compat."));
    }
    let merged = given.over(flags).map_err(|error| {
        let cause = error
            .to_string()
            .lines()
            .next()
            .unwrap_or_default()
            .replacen("error: ", "", 1);
        format!(
            "The proxy's settings on {lease} cannot be used: {}.",
            cause.escape_debug()
        )
    })?;
    let mut offline = Offline::new(merged.edge, namespace);
    offline.has_installed_settings = true;
    let used = if merged.used.is_empty() {
        "no flags".to_owned()
    } else {
        merged.used.join(" ")
    };
    offline.notices.push(format!(
        "Using the installed proxy's settings, from {lease}: {}",
        used.escape_debug()
    ));
    if !merged.unknown.is_empty() {
        offline.notices.push(format!(
            "This version of Gunwale cannot use these flags of the proxy: {}.",
            merged.unknown.join(", ").escape_debug()
        ));
    }
    Ok(offline)
}
