//! `gunwale explain`: which rule takes a request, and why.

use std::error::Error;
use std::io::Write;

use std::time::Duration;

use bytes::Bytes;
use http::{Request, StatusCode, Uri};
use tokio::runtime::LocalRuntime;

use super::offline::{Offline, OfflineArgs};
use super::output::{self, Output, OutputArg};
use super::{Failure, bad_input, default_limits, failed};
use crate::control::Snapshot;
use crate::http_client::HttpClient;
use crate::inspect::{ExplainQuery, Explanation, Inspector};

const SERVER_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_SKIPPED: usize = 5;
const MAX_RESPONSE_SIZE: usize = 32 << 20;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The URL, such as https://shop.example.com/cart. For a stream: tls://, tcp:// or
    /// udp://HOST:PORT
    url: String,

    /// The request's method [default: GET]
    #[arg(long, short = 'X', value_name = "METHOD")]
    method: Option<String>,

    /// A header of the request (repeatable)
    #[arg(
        long,
        short = 'H',
        hide_env_values = true,
        value_name = "'NAME: VALUE'"
    )]
    header: Vec<String>,

    /// The client's address [default: 192.0.2.1]
    #[arg(long, value_name = "IP")]
    client: Option<String>,

    /// The listener that receives the request [default: chosen by the URL's scheme, port and host]
    #[arg(long, value_name = "NAME|ADDR")]
    listener: Option<String>,

    /// Exit with 1 unless the request goes to this Service. For a traffic split, name every Service
    /// (repeatable)
    #[arg(long, value_name = "[NS/]NAME[:PORT]", value_delimiter = ',')]
    expect: Vec<String>,

    /// Exit with 1 unless the request gets this status. A backend is taken to respond with 200
    #[arg(long, value_name = "CODE", value_parser = clap::value_parser!(u16).range(100..600))]
    expect_status: Option<u16>,

    /// Ask the proxy that has this admin port, instead of reading files or a cluster
    #[arg(long, value_name = "URL", conflicts_with_all = ["from", "context"])]
    server: Option<String>,

    #[command(flatten)]
    output: OutputArg,

    #[command(flatten)]
    offline: OfflineArgs,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    let (output, expected) = (args.output.output, args.expect.clone());
    let expected_status = args.expect_status;
    let explanation = explain(args).map_err(bad_input)?;
    let printed = output::print(|out| match output {
        Output::Text => write!(out, "{explanation}"),
        Output::Json => output::write_json(out, &explanation),
    });
    printed.map_err(failed)?;
    if let Some(status) = expected_status {
        explanation.check_status(status).map_err(failed)?;
    }
    match expected.is_empty() {
        true => Ok(()),
        false => explanation.check(&expected).map_err(failed),
    }
}

fn explain(args: Args) -> Result<Explanation, Box<dyn Error>> {
    let query = ExplainQuery {
        url: args.url,
        method: args.method,
        headers: args.header,
        client: args.client,
        listener: args.listener,
    };
    query.validate()?;
    let runtime = LocalRuntime::new()?;
    if let Some(server) = args.server {
        return Ok(runtime.block_on(ask(server.trim(), &query))?);
    }
    let Offline {
        options,
        listeners,
        mut notices,
        has_installed_settings,
    } = runtime.block_on(args.offline.resolve())?;
    let reads_gateways = options.routing.gateways.is_some();
    let mut snapshot = runtime.block_on(Snapshot::take(options))?;
    notices.append(&mut snapshot.notices);
    let skipped = snapshot
        .skipped()
        .take(MAX_SKIPPED)
        .map(|one| format!("{} was skipped: {}.", one.object.key(), one.cause));
    let skipped = Vec::from_iter(skipped);
    let mut explanation =
        Inspector::offline(snapshot, listeners, &default_limits())?.explain(&query)?;
    explanation.forget_health();
    skipped
        .iter()
        .for_each(|note| explanation.note_if_unmatched(note));
    explanation.add_notes(notices);
    if !reads_gateways && has_installed_settings {
        explanation.note_if_unmatched("The installed proxy does not serve Gateway API.");
    } else if !reads_gateways {
        explanation.note_if_unmatched(
            "Gateway API was not read. If the proxy serves it, give --gateway-api.",
        );
    }
    Ok(explanation)
}

async fn ask(server: &str, query: &ExplainQuery) -> Result<Explanation, String> {
    let scheme = if server.contains("://") {
        ""
    } else {
        "http://"
    };
    let base = format!("{scheme}{}", server.trim_end_matches('/'));
    let is_plain = |base: &Uri| {
        base.query().is_none()
            && base
                .authority()
                .is_some_and(|all| !all.as_str().contains('@'))
    };
    let base = (base.parse().ok().filter(is_plain))
        .ok_or("--server: expected the admin port's URL, such as http://localhost:9901")?;
    let url =
        base.to_string().trim_end_matches('/').to_owned() + "/api/explain?" + &query.to_query();
    let request = Request::get(url)
        .body(Bytes::new())
        .map_err(|_| "the request is too long to send to --server")?;
    let client = HttpClient::of(&base);
    let response =
        tokio::time::timeout(SERVER_TIMEOUT, client.call(request, MAX_RESPONSE_SIZE)).await;
    let response = response
        .unwrap_or_else(|_| Err("it timed out".into()))
        .map_err(|cause| format!("cannot ask {base}: {cause}"))?;
    let body = String::from_utf8_lossy(&response.body[..response.body.len().min(1000)])
        .replace(char::is_control, " ");
    match response.status {
        StatusCode::OK if let Ok(explanation) = serde_json::from_slice(&response.body) => {
            Ok(explanation)
        }
        StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN => Err(body.trim().to_owned()),
        status => Err(format!(
            "{base} answered {status} with no explanation; is it Gunwale's admin port?"
        )),
    }
}
