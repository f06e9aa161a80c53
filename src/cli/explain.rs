//! `gunwale explain`: which rule takes a request, and why.

use std::error::Error;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, StatusCode, Uri};

use super::flags::edge::EdgeArgs;
use super::output::{self, Output, OutputArg};
use super::{FAILED, UNREADABLE_INPUT, default_limits, fail};
use crate::control::Snapshot;
use crate::http_client::HttpClient;
use crate::inspect::{ExplainQuery, Explanation, Inspector};

const SERVER_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_RESPONSE_SIZE: usize = 32 << 20;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The URL, such as https://shop.example.com/cart. For a stream: tls://, tcp:// or
    /// udp://HOST:PORT
    url: String,

    /// The request's method [default: GET]
    #[arg(long, short = 'X', env = "GUNWALE_METHOD", value_name = "METHOD")]
    method: Option<String>,

    /// A header of the request (repeatable)
    #[arg(
        long,
        short = 'H',
        env = "GUNWALE_HEADER",
        hide_env_values = true,
        value_name = "'NAME: VALUE'"
    )]
    header: Vec<String>,

    /// The client's address [default: 192.0.2.1]
    #[arg(long, env = "GUNWALE_CLIENT", value_name = "IP")]
    client: Option<String>,

    /// The listener that receives the request [default: chosen by the URL's scheme, port and host]
    #[arg(long, env = "GUNWALE_LISTENER", value_name = "NAME|ADDR")]
    listener: Option<String>,

    /// Exit with 1 unless the request goes to this Service. For a traffic split, name every Service
    /// (repeatable)
    #[arg(
        long,
        env = "GUNWALE_EXPECT",
        value_name = "[NS/]NAME[:PORT]",
        value_delimiter = ','
    )]
    expect: Vec<String>,

    /// Ask the proxy that has this admin port, instead of reading files or a cluster
    #[arg(long, env = "GUNWALE_SERVER", value_name = "URL", conflicts_with_all = ["from", "context"])]
    server: Option<String>,

    #[command(flatten)]
    output: OutputArg,

    #[command(flatten)]
    edge: EdgeArgs,
}

pub(super) fn run(args: Args) -> ExitCode {
    let (output, expected) = (args.output.output, args.expect.clone());
    let explanation = match explain(args) {
        Ok(explanation) => explanation,
        Err(error) => return fail(UNREADABLE_INPUT, &*error),
    };
    let printed = output::print(|out| match output {
        Output::Text => write!(out, "{explanation}"),
        Output::Json => output::write_json(out, &explanation),
    });
    match (printed, explanation.check(&expected)) {
        (Err(error), _) => fail(FAILED, &error),
        (_, Err(difference)) if !expected.is_empty() => {
            fail(FAILED, &std::io::Error::other(difference))
        }
        _ => ExitCode::SUCCESS,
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
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    if let Some(server) = args.server {
        return Ok(runtime.block_on(ask(server.trim(), &query))?);
    }
    let (options, listeners) = args.edge.assume_controller();
    let reads_gateways = options.serving.gateways.is_some();
    let snapshot = runtime.block_on(Snapshot::take(options))?;
    let mut explanation =
        Inspector::offline(snapshot, listeners, &default_limits())?.explain(&query)?;
    if !reads_gateways {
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
    let base = format!("{scheme}{}", server.trim_end_matches('/'))
        .parse::<Uri>()
        .ok();
    let base = base
        .filter(|base| {
            base.query().is_none()
                && base
                    .authority()
                    .is_some_and(|all| !all.as_str().contains('@'))
        })
        .ok_or("--server: expected the admin port's URL, such as http://localhost:9901")?;
    let url = format!(
        "{}/api/explain?{}",
        base.to_string().trim_end_matches('/'),
        query.to_query()
    );
    let request = Request::get(url)
        .body(Bytes::new())
        .map_err(|_| "the request is too long to send to --server")?;
    let client = HttpClient::of(&base);
    let response =
        tokio::time::timeout(SERVER_TIMEOUT, client.call(request, MAX_RESPONSE_SIZE)).await;
    let response = response
        .unwrap_or_else(|_| Err("it timed out".into()))
        .map_err(|cause| format!("cannot ask {base}: {cause}"))?;
    let said = String::from_utf8_lossy(&response.body[..response.body.len().min(1000)])
        .replace(char::is_control, " ");
    match response.status {
        StatusCode::OK if let Ok(explanation) = serde_json::from_slice(&response.body) => {
            Ok(explanation)
        }
        StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN => Err(said.trim().to_owned()),
        status => Err(format!(
            "{base} answered {status} with no explanation; is it Gunwale's admin port?"
        )),
    }
}
