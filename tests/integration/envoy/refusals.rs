//! What stops start-up, and the command line.

use std::process::Output;

use serde_json::json;
use tokio::process::Command;

use super::*;

async fn output(command: &mut Command) -> (Option<i32>, String) {
    let Output {
        status,
        stdout,
        stderr,
    } = soon("an exit", command.output()).await.unwrap();
    (
        status.code(),
        String::from_utf8([stdout, stderr].concat()).unwrap(),
    )
}

async fn validate(content: impl AsRef<[u8]>) -> (Option<i32>, String) {
    output(
        BootstrapFile::new(content)
            .command()
            .args(["--mode", "validate"]),
    )
    .await
}

#[tokio::test]
async fn what_cannot_be_served_as_written_is_named() {
    let route = format!("{FILTER}/route_config/virtual_hosts/0/routes/0");
    let (listener, cluster) = (
        "/static_resources/listeners/0",
        "/static_resources/clusters/0",
    );
    let filter = |kind| json!([{"name": "x", "typed_config": {"@type": format!("{TYPES}.{kind}"), "rules": {}}}]);
    let added = |value| json!([{"header": {"key": "a", "value": value}}]);
    for (parent, key, value, said) in [
        (
            "",
            "dynamic_resources",
            json!({"ads_config": {}}),
            "dynamic_resources: is not supported",
        ),
        (
            "",
            "layered_runtime",
            json!({"layers": [{"name": "a", "static_layer": {"rbac": {"enabled": 0}}}]}),
            "static_layer.rbac.enabled: is not supported",
        ),
        (listener, "filterChains", json!([{}]), "is given twice"),
        (
            listener,
            "listener_filters",
            filter("OriginalDst"),
            "listener_filters[0].typed_config: \"envoy.extensions.OriginalDst\"",
        ),
        (
            &format!("{listener}/filter_chains/0"),
            "filter_chain_match",
            json!({"destination_port": 1}),
            "filter_chain_match.destination_port: is not supported\n",
        ),
        (
            &format!("{listener}/filter_chains/0"),
            "filter_chain_match",
            json!({"server_names": ["a.test"]}),
            "server_names[0]: needs the tls_inspector",
        ),
        (
            &format!("{listener}/filter_chains/0"),
            "filters",
            filter("rbac.v3.RBAC"),
            "RBAC\" is not supported",
        ),
        (
            FILTER,
            "http_filters",
            filter("jwt.v3.Jwt"),
            "http_filters[0].typed_config: ",
        ),
        (
            FILTER,
            "skipXffAppend",
            json!(true),
            "skipXffAppend: \"true\" is not supported",
        ),
        (
            FILTER,
            "tracing",
            json!({"client_sampling": {}}),
            "client_sampling: is supported only",
        ),
        (
            FILTER,
            "localReplyConfig",
            json!({}),
            "localReplyConfig: is not supported\n",
        ),
        (
            &route,
            "timeout",
            json!("1s"),
            "timeout: is not a field of Envoy's Route\n",
        ),
        (
            FILTER,
            "stream_idle_timeout",
            json!("5m"),
            "\"5m\" is not a time in seconds",
        ),
        (
            &route,
            "typed_per_filter_config",
            json!({"a": {}}),
            "routes[0].typed_per_filter_config.a.@type: is missing",
        ),
        (
            &route,
            "match",
            json!({"safe_regex": {"regex": "a)("}}),
            "safe_regex.regex: is not a regex",
        ),
        (
            &route,
            "match",
            json!({"prefix": "/", "path": "/"}),
            "cannot be set together with prefix",
        ),
        (&route, "match", json!("/"), "match: must be a mapping"),
        (
            &route,
            "route",
            json!({"cluster": "nope"}),
            "there is no cluster \"nope\"",
        ),
        (
            &route,
            "route",
            json!({"cluster": "app", "timout": "1s"}),
            "route.timout: is not a field of Envoy's RouteAction; did you mean timeout?",
        ),
        (
            &route,
            "route",
            json!({"cluster": "app", "retry_policy": {"retry_on": "5xx,retriable-headers"}}),
            "retry_on: \"retriable-headers\" is not supported",
        ),
        (
            &route,
            "route",
            json!({"cluster": "app", "prefix_rewrite": "/a\r\nb: c"}),
            "is not fit for a URL",
        ),
        (
            &route,
            "request_headers_to_add",
            added("hunter2 %ENVIRONMENT(hunter2)%"),
            "header.value: has %ENVIRONMENT%, which is not supported",
        ),
        (
            &route,
            "request_headers_to_add",
            added("hunter2 5%"),
            "header.value: has a % that begins no",
        ),
        (
            &route,
            "request_headers_to_add",
            json!([{"header": {"key": "a", "value": "1"}}, {"header": {"key": "b", "value": "%REQ(a)%"}}]),
            "both sets and reads a",
        ),
        (
            &route,
            "request_headers_to_add",
            added("hunter2\nb: c"),
            "header.value: is not a header's value",
        ),
        (
            cluster,
            "type",
            json!("EDS"),
            "type: \"EDS\" is not supported",
        ),
        (cluster, "lb_policy", json!("RING_HASH"), "lb_policy: "),
        (
            cluster,
            "health_checks",
            json!([{"interval": "0s"}]),
            "interval: must be at least",
        ),
        (
            cluster,
            "outlier_detection",
            json!({"enforcing_consecutive_5xx": 50}),
            "\"50\" is not supported",
        ),
    ] {
        let document = with(bootstrap(1), &format!("{parent}/{key}"), value);
        let saved = BootstrapFile::new(serde_json::to_string_pretty(&document).unwrap());
        let (status, text) = output(&mut saved.command()).await;
        assert!(status == Some(1) && text.contains(said), "{key}: {text}");
        assert!(
            text.contains("envoy.yaml:") && !text.contains("hunter2"),
            "{text}"
        );
    }
}

#[tokio::test]
async fn client_checks_that_could_not_be_made_are_refused() {
    let pair = json!([{"certificate_chain": {"filename": "a"}, "private_key": {"inline_string": "hunter2"}}]);
    let ca = json!({"filename": "ca"});
    for (validation, said) in [
        (json!({}), "require_client_certificate: needs a trusted_ca"),
        (
            json!({"match_subject_alt_names": [{"exact": "a"}]}),
            "trusted_ca: is missing",
        ),
        (
            json!({"trusted_ca": ca, "match_subject_alt_names": [{"suffix": "a"}]}),
            "suffix: is not",
        ),
        (json!({"trusted_ca": ca, "crl": ca}), "crl: is not"),
        (
            json!({"trusted_ca": ca, "verify_certificate_spki": ["a"]}),
            "verify_certificate_spki: is not",
        ),
        (
            json!({"trusted_ca": {"filename": "-----BEGIN hunter2"}}),
            "filename: holds PEM",
        ),
        (json!({"trusted_ca": ca}), "cannot read ca"),
    ] {
        let common = json!({"tls_certificates": pair, "validation_context": validation});
        let context = json!({"require_client_certificate": true, "common_tls_context": common});
        let (status, text) = validate(with_tls(bootstrap(1), context).to_string()).await;
        assert!(
            status == Some(1) && text.contains(said) && !text.contains("hunter2"),
            "{text}"
        );
    }
}

#[tokio::test]
async fn an_ignored_field_is_reported_and_a_file_may_be_saved_in_any_way() {
    let document = with(
        bootstrap(1),
        "/static_resources/clusters/0/dnsRefreshRate",
        json!("1s"),
    );
    let text = format!(
        "\u{feff}{}",
        serde_json::to_string_pretty(&document).unwrap()
    );
    let text = text.replace("  ", "\t").replace('\n', "\r\n");
    let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for content in [text.as_bytes(), &utf16] {
        let (status, text) = validate(content).await;
        assert!(
            status == Some(0) && text.contains("envoy.yaml' OK\n"),
            "{text}"
        );
        assert!(
            text.contains("clusters[0].dnsRefreshRate: has no effect"),
            "{text}"
        );
    }
    for (content, said) in [
        ("", "is empty"),
        ("{}\n---\n{}", "a second document"),
        ("[1]", "must be a mapping"),
    ] {
        let (status, text) = validate(content).await;
        assert!(status == Some(1) && text.contains(said), "{text}");
    }
}

#[tokio::test]
async fn envoys_command_lines_work() {
    let saved = BootstrapFile::new(bootstrap(1).to_string());
    let (path, text) = (saved.path().display().to_string(), bootstrap(1).to_string());
    let link = saved.path().with_file_name("envoy");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_gunwale"), &link).unwrap();
    let usual = [
        "--service-cluster",
        "shop",
        "--service-node=a",
        "-l",
        "warning",
        "--concurrency",
        "0",
    ];
    for (mut command, words) in [
        (Command::new(&link), vec!["-c", &path]),
        (
            Proxy::command(),
            vec!["envoy", "--config-path", &path, "--disable-hot-restart"],
        ),
        (
            Proxy::command(),
            vec!["--log-level debug", &format!("-c {path}")],
        ),
        (
            Proxy::command(),
            vec!["--base-id", "1", "--config-yaml", &text],
        ),
    ] {
        let (status, text) = output(command.args(&words).args(usual).arg("--mode validate")).await;
        assert!(
            status == Some(0) && text.ends_with("' OK\n"),
            "{words:?}: {text}"
        );
    }
    let (status, text) = output(saved.command().args(["--log-path", "x"])).await;
    assert!(status == Some(2) && text.contains("--log-path"), "{text}");
}
