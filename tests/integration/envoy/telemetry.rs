//! Access log formats and traces.

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use regex::Regex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::sync::mpsc;

use super::*;

/// Adds a second listener, which lacks whatever is set on the first later.
fn with_plain_listener(mut document: Value) -> Value {
    let listeners = document["static_resources"]["listeners"]
        .as_array_mut()
        .unwrap();
    listeners.push(listeners[0].clone());
    document
}

async fn logging(app: u16, format: Value) -> Proxy {
    let kind = format!("{TYPES}.access_loggers.stream.v3.StdoutAccessLog");
    let log = json!([{"name": "log", "typed_config": {"@type": kind, "log_format": format}}]);
    let document = with_plain_listener(bootstrap(app));
    let document = with(document, &format!("{FILTER}/access_log"), log);
    Proxy::run(&mut BootstrapFile::new(document.to_string()).command()).await
}

#[tokio::test]
async fn a_json_log_has_types_and_escapes_the_clients_text() {
    let app = Backend::echo().await;
    let format = json!({"json_format": {
        "status": "%RESPONSE_CODE%", "flags": "%RESPONSE_FLAGS%", "grpc": "%GRPC_STATUS_NUMBER%",
        "agent": "%REQ(user-agent)%", "absent": "%REQ(absent)%", "odd": "%UPSTREAM_LOCAL_ADDRESS%",
        "upstream": {"line": "\"%UPSTREAM_CLUSTER%\" %REQ(absent)%", "hosts": ["%UPSTREAM_HOST%"]},
        "received": "%BYTES_RECEIVED%",
    }});
    let proxy = logging(app.address.port(), format).await;
    proxy
        .wait_for_log("%UPSTREAM_LOCAL_ADDRESS% that is not supported")
        .await;
    let request = Request::post("/").header("user-agent", r#"a","b":"\"#);
    let mut client = Client::http1(proxy.http).await;
    client.fetch(request.body(body("abc")).unwrap()).await;
    let expected = json!({
        "status": 200, "flags": "-", "grpc": null, "agent": r#"a","b":"\"#, "absent": null, "odd": null,
        "upstream": {"line": "\"app\" -", "hosts": [app.address.to_string()]}, "received": 3,
    });
    assert_eq!(proxy.logged("status", 200).await, expected);
}

#[tokio::test]
async fn a_text_log_has_one_line_for_each_request_of_its_own_listener() {
    let app = Backend::accepting(async |tcp| drop(Raw::new(tcp).read_headers().await)).await;
    let text = "[%START_TIME%] %DOWNSTREAM_REMOTE_ADDRESS% %REQ(X-ENVOY-ORIGINAL-PATH?:PATH)% \
                %RESPONSE_CODE% %RESPONSE_FLAGS% %REQ(a)% %DURATION%ms %HOSTNAME%\n";
    let format = json!({"text_format_source": {"inline_string": text}});
    let mut proxy = logging(app.address.port(), format).await;
    Client::http1(proxy.https).await.get("/unlogged").await;
    proxy.get("/logged?q").await;
    proxy.terminate();
    proxy.exited().await;
    let lines = proxy.printed("/logged").await;
    let expected =
        r"^\[[-\d]{10}T[:\d]{8}\.\d{3}Z\] 127\.0\.0\.1:[1-9]\d+ /logged\?q 503 UC - \d+ms \w\S*$";
    let expected = Regex::new(expected).unwrap();
    assert!(
        matches!(&lines[..], [only] if expected.is_match(only)),
        "{lines:?}"
    );
}

#[tokio::test]
async fn spans_of_a_traced_listener_reach_the_collectors_cluster() {
    let over_grpc = json!({"envoy_grpc": {"cluster_name": "otel"}, "timeout": "5s"});
    let over_http = json!({
        "http_uri": {"uri": "otel.test/own/traces", "cluster": "otel", "timeout": "5s"},
        "request_headers_to_add": [{"header": {"key": "token", "value": "t"}}],
    });
    for (kind, service, path, prefix) in [
        ("grpc_service", over_grpc, "TraceService/Export", 5),
        ("http_service", over_http, "/own/traces", 0),
    ] {
        let (sender, mut exports) = mpsc::unbounded_channel();
        let collector = Backend::new(move |request: Request<Incoming>| {
            let sender = sender.clone();
            async move {
                let (head, content) = request.into_parts();
                let _ = sender.send((head, content.collect().await.unwrap().to_bytes()));
                Response::builder()
                    .header("grpc-status", "0")
                    .body(body(""))
                    .unwrap()
            }
        })
        .await;
        let app = Backend::echo().await;
        let mut document = with_plain_listener(bootstrap(app.address.port()));
        let cluster = bootstrap(collector.address.port())["static_resources"]["clusters"][0].take();
        let clusters = document["static_resources"]["clusters"]
            .as_array_mut()
            .unwrap();
        clusters.push(with(cluster, "/name", "otel".into()));
        let config = json!({
            "@type": "type.googleapis.com/envoy.config.trace.v3.OpenTelemetryConfig",
            "service_name": "front", kind: service,
        });
        let tracing = json!({"provider": {"name": "otel", "typed_config": config}});
        let document = with(document, &format!("{FILTER}/tracing"), tracing);
        let saved = BootstrapFile::new(document.to_string());
        let proxy = Proxy::run(saved.command().env("OTEL_BSP_SCHEDULE_DELAY", "10")).await;

        let untraced = Client::http1(proxy.https).await.get("/").await;
        assert!(untraced.saw("traceparent").is_empty());
        let parent = proxy.get("/").await.saw("traceparent").concat();
        let (head, content) = soon("an export", exports.recv()).await.unwrap();
        assert!(head.uri.path().ends_with(path), "{}", head.uri);
        assert_eq!(head.headers.contains_key("token"), kind == "http_service");
        let message = json!(ExportTraceServiceRequest::decode(&content[prefix..]).unwrap());
        let spans = &message["resourceSpans"][0];
        assert!(
            spans["resource"].to_string().contains("\"front\""),
            "{message}"
        );
        assert_eq!(spans["scopeSpans"][0]["spans"][0]["traceId"], parent[3..35]);
    }
}

#[tokio::test]
async fn an_old_client_gets_the_default_host_and_its_request_id() {
    let app = Backend::echo().await;
    let uuids = json!({"@type": format!("{TYPES}.request_id.uuid.v3.UuidRequestIdConfig")});
    let http1 = json!({"accept_http_10": true, "default_host_for_http_10": "old.test"});
    let mut document = bootstrap(app.address.port());
    for (key, value) in [
        ("always_set_request_id_in_response", json!(true)),
        ("request_id_extension", json!({"typed_config": uuids})),
        ("http_protocol_options", http1),
    ] {
        document = with(document, &format!("{FILTER}/{key}"), value);
    }
    let proxy = Proxy::run(&mut BootstrapFile::new(document.to_string()).command()).await;
    let mut client = proxy
        .raw("GET / HTTP/1.0\r\nx-request-id: abc\r\n\r\n")
        .await;
    let head = client.read_headers().await;
    assert!(
        head.contains("\nx-request-id: abc\r") && head.contains("saw-host: old.test"),
        "{head}"
    );
}

fn file_log(path: &std::path::Path) -> Value {
    let kind = format!("{TYPES}.access_loggers.file.v3.FileAccessLog");
    let config = json!({"@type": kind, "path": path, "format": "%REQ(:path)%\n"});
    json!([{"name": "log", "typed_config": config}])
}

#[tokio::test]
async fn a_file_log_is_appended_to_and_can_be_rotated() {
    let (app, folder) = (Backend::echo().await, TempDir::new().unwrap());
    let (path, rotated) = (folder.path().join("log"), folder.path().join("log.1"));
    std::fs::write(&path, "earlier\n").unwrap();
    let pointer = format!("{FILTER}/access_log");
    let document = with(bootstrap(app.address.port()), &pointer, file_log(&path));
    let proxy = Proxy::run(&mut BootstrapFile::new(document.to_string()).command()).await;
    let has = |text| std::fs::read_to_string(&path).is_ok_and(|all| all == text);
    proxy.get("/one").await;
    eventually("the first line", async || has("earlier\n/one\n")).await;
    std::fs::rename(&path, rotated).unwrap();
    kill_process(Pid::from_raw(proxy.id() as i32).unwrap(), Signal::USR1).unwrap();
    proxy.get("/two").await;
    eventually("the second line", async || has("/two\n")).await;
}

#[tokio::test]
async fn a_log_that_cannot_be_written_stops_start_up() {
    let folder = TempDir::new().unwrap();
    let (path, pointer) = (
        folder.path().join("absent/log"),
        format!("{FILTER}/access_log"),
    );
    let document = with(with_plain_listener(bootstrap(1)), &pointer, file_log(&path));
    let errors = BootstrapFile::new(document.to_string()).errors().await;
    assert!(
        errors.contains(&format!("cannot open the access log {}", path.display())),
        "{errors}"
    );

    let second = pointer.replace("listeners/0", "listeners/1");
    let document = with(document, &second, file_log("/dev/stdout".as_ref()));
    let errors = BootstrapFile::new(document.to_string()).errors().await;
    assert!(
        errors.contains("access_log[0]: has another destination"),
        "{errors}"
    );
}
