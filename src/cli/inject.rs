//! `gunwale inject`: manifests in, and the same manifests with the sidecar out.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Command, CommandFactory};

use super::flags::sources::name;
use super::{Cli, FAILED, UNREADABLE_INPUT, fail};
use crate::inject::{self, DEFAULT_IMAGE, Inbound, Issuer, Options, Sidecar, write};
use crate::manifest::typed;
use crate::model::Name;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Read manifests from this file or folder, or - for standard input (repeatable)
    #[arg(long, env = "GUNWALE_FROM", value_name = "FILE|DIR", required = true)]
    from: Vec<PathBuf>,

    /// Terminate TLS on LISTEN for APP, which may be a container port's name (repeatable). The
    /// first port is named tls, and the second tls-private
    #[arg(
        long,
        env = "GUNWALE_INBOUND",
        value_name = "LISTEN=APP",
        value_delimiter = ',',
        required_unless_present = "remove"
    )]
    inbound: Vec<Inbound>,

    /// The sidecar's image
    #[arg(long, env = "GUNWALE_IMAGE", default_value = DEFAULT_IMAGE, value_parser = image)]
    image: String,

    /// The issuer of each workload's certificate Secret: openshift, cert-manager:NAME or
    /// cert-manager:ClusterIssuer/NAME [default: you create the Secret]
    #[arg(long, env = "GUNWALE_ISSUER")]
    issuer: Option<Issuer>,

    /// The namespace of objects that have none, used to match Services and to name certificates
    /// [default: default]
    #[arg(long, short, env = "GUNWALE_NAMESPACE", value_name = "NAME", value_parser = name)]
    namespace: Option<Name>,

    /// The suffix of Services' DNS names
    #[arg(long, env = "GUNWALE_CLUSTER_DOMAIN", value_name = "DOMAIN", default_value = "cluster.local", value_parser = name)]
    cluster_domain: Name,

    /// Remove everything that inject added
    #[arg(long, env = "GUNWALE_REMOVE", value_parser = super::flags::units::switch)]
    remove: bool,

    /// The output format
    #[arg(long, short, env = "GUNWALE_OUTPUT", value_enum, default_value_t = Output::Yaml)]
    output: Output,

    /// Further flags for `gunwale sidecar`
    #[arg(last = true, value_name = "SIDECAR_FLAG")]
    sidecar_args: Vec<String>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Output {
    Yaml,
    Json,
}

pub(super) fn run(args: Args) -> ExitCode {
    if let Err(error) = check_sidecar_args(&args.sidecar_args) {
        return fail(
            UNREADABLE_INPUT,
            &io::Error::other(format!("after --: {error}")),
        );
    }
    if args.inbound.is_empty() && !args.remove {
        return fail(
            UNREADABLE_INPUT,
            &io::Error::other("give --inbound or --remove"),
        );
    }
    let documents = match typed::load(&args.from) {
        Ok(documents) => documents.into_iter(),
        Err(error) => return fail(UNREADABLE_INPUT, &error),
    };
    let (locations, mut values, orders): (Vec<_>, Vec<_>, Vec<_>) = documents
        .map(|one| (one.location, one.value, one.order))
        .collect();
    let options = Options {
        sidecar: Sidecar {
            image: args.image,
            inbounds: args.inbound,
            args: args.sidecar_args,
        },
        issuer: args.issuer,
        namespace: args.namespace.as_deref().map(String::from),
        cluster_domain: args.cluster_domain.to_string(),
    };
    let report = match args.remove {
        true => inject::remove(&mut values),
        false => inject::inject(&mut values, &options),
    };
    let (level, diagnostics) = match report.errors.is_empty() {
        true => ("warning", &report.warnings),
        false => ("error", &report.errors),
    };
    for diagnostic in diagnostics {
        let location = &locations[diagnostic.document];
        let _ = writeln!(io::stderr(), "{level}: {location}: {}", diagnostic.text);
    }
    if !report.errors.is_empty() {
        return ExitCode::from(FAILED);
    }
    if !args.remove && report.workloads == 0 {
        let _ = writeln!(io::stderr(), "warning: no workload got the sidecar");
    }
    let text = match args.output {
        Output::Yaml => write::yaml(&values, &orders),
        Output::Json => write::json(&values, &orders),
    };
    let text = text.map_err(io::Error::other);
    match text.and_then(|text| io::stdout().write_all(text.as_bytes())) {
        // A reader such as `head` may leave early.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => fail(FAILED, &error),
        _ => ExitCode::SUCCESS,
    }
}

pub(super) fn image(text: &str) -> Result<String, &'static str> {
    let is_image = !text.is_empty() && !text.contains(char::is_whitespace);
    (is_image.then(|| text.into())).ok_or("expected an image, such as REGISTRY/gunwale:TAG")
}

/// Checks the flags now, because a bad flag would otherwise show only as a pod that keeps crashing.
pub(super) fn check_sidecar_args(args: &[String]) -> Result<(), String> {
    for arg in args {
        let flag = arg.split_once('=').map_or(&**arg, |(flag, _)| flag);
        if ["--inbound", "--cert", "--key"].contains(&flag) {
            return Err(format!("{flag} is set by injection"));
        }
    }
    // This process's environment variables do not apply to the pod.
    let alone = |command: Command| {
        command
            .mut_args(|arg| arg.env(None))
            .disable_help_flag(true)
    };
    let command = alone(Cli::command()).mut_subcommand("sidecar", alone);
    let given = ["gunwale", "sidecar", "--inbound=1=2", "--cert=-", "--key=-"].into_iter();
    let parsed = command.try_get_matches_from(given.chain(args.iter().map(String::as_str)));
    parsed.map(drop).map_err(|error| {
        let text = error.to_string();
        let cause = text
            .trim_start_matches("error: ")
            .split("\n\n")
            .next()
            .unwrap_or_default();
        Vec::from_iter(cause.split_whitespace()).join(" ")
    })
}
