//! The flags that name access logs to replay.

use std::path::PathBuf;

use crate::api::Object;
use crate::control::{Options, Snapshot};
use crate::inspect::diff::{Format, RequestLog, parse_host};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Access logs")]
pub(crate) struct RequestArgs {
    /// Replay the requests in these access logs, which may be gzipped; - is standard input
    #[arg(long, value_name = "LOG", num_args = 1..)]
    requests: Vec<PathBuf>,

    /// The log-format-upstream that nginx wrote the logs with [default: the ConfigMap's, Gunwale's
    /// own formats, and ingress-nginx's default]
    #[arg(
        long,
        visible_alias = "log-format-upstream",
        value_name = "FORMAT",
        requires = "requests"
    )]
    requests_format: Option<Format>,

    /// The host of the lines that have none [default: each host that has a rule for the line's
    /// upstream and path]
    #[arg(long, value_name = "HOST", value_parser = host, requires = "requests")]
    requests_host: Option<String>,

    /// The scheme of the lines that have none [default: each scheme that can give the line's status]
    #[arg(long, value_name = "SCHEME", value_parser = ["http", "https"], requires = "requests")]
    requests_scheme: Option<String>,
}

impl RequestArgs {
    pub(crate) fn names_logs(&self) -> bool {
        !self.requests.is_empty()
    }

    /// `snapshot` has the configuration that the logs were written under.
    pub(crate) fn into_log(self, snapshot: &Snapshot, options: &Options) -> Option<RequestLog> {
        let mut log = RequestLog {
            paths: self.names_logs().then_some(self.requests)?,
            formats: Vec::from_iter(self.requests_format),
            host: self.requests_host,
            has_tls: self.requests_scheme.map(|scheme| scheme == "https"),
            notes: Vec::new(),
        };
        let key = (options.routing.compat.as_ref()).and_then(|compat| compat.config_map.as_ref());
        if let Some(Object::Secret(config_map)) = key.and_then(|key| snapshot.object(key))
            && let Some(entry) =
                (config_map.entries.iter()).find(|one| &*one.name == "log-format-upstream")
        {
            log.add_configured_format(&String::from_utf8_lossy(&entry.value));
        }
        Some(log)
    }
}

fn host(text: &str) -> Result<String, &'static str> {
    match parse_host(text.trim()) {
        Some((name, None)) => Ok(name.into_owned()),
        _ => Err("expected one host name, without a scheme, a port or a wildcard"),
    }
}
