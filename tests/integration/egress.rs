//! The egress gateway, against our own listeners and DNS server.

use hickory_resolver::proto::op::ResponseCode;
use serde_json::json;

use crate::harness::*;

const NAME: &str = "api.example.test";

async fn gateway(dns: &Dns, manifests: impl ToString, flags: &[&str]) -> Proxy {
    let server = format!("--dns-server={}", dns.address);
    Proxy::start_as(
        "egress",
        manifests.to_string(),
        &[flags, &[&server]].concat(),
    )
    .await
}

async fn ask(proxy: &Proxy, line: &str) -> Raw {
    proxy
        .raw(format!(
            "{line} HTTP/1.1\r\nHost: ignored\r\nProxy-Authorization: secret\r\n\r\n"
        ))
        .await
}

#[tokio::test]
async fn an_allowed_name_is_fetched_and_tunnelled_to_and_nothing_else_is() {
    let (dns, (app, mut calls)) = (Dns::start().await, Backend::scripted().await);
    let port = app.address.port();
    let proxy = gateway(
        &dns,
        "",
        &[&format!("--allow=*.test:{port},127.0.0.1:{port}")],
    )
    .await;

    let mut client = ask(&proxy, &format!("GET http://{NAME}:{port}/a//%7e?b")).await;
    let (mut server, head) = calls.next().await;
    assert!(
        head.starts_with(&format!(
            "GET /a//%7e?b HTTP/1.1\r\nhost: {NAME}:{port}\r\n"
        )),
        "{head}"
    );
    assert!(
        !head.contains("secret") && !head.contains("forwarded"),
        "{head}"
    );
    server
        .send("HTTP/1.1 201 Created\r\nContent-Length: 0\r\n\r\n")
        .await;
    assert_eq!(client.status().await, 201);
    assert_eq!(proxy.logged("status", 201).await["name"], "*.test");

    let mut client = ask(&proxy, &format!("CONNECT {NAME}:{port}")).await;
    client.send("early").await;
    assert_eq!(client.read_headers().await, "HTTP/1.1 200 OK\r\n\r\n");
    let mut server = Raw::new(calls.next_socket().await);
    client.half_close().await;
    assert_eq!(server.rest().await.unwrap(), "early");
    server.send("late").await;
    drop(server);
    assert_eq!(client.rest().await.unwrap(), "late");
    let entry = proxy.logged("method", "CONNECT").await;
    assert_eq!(
        (&entry["host"], &entry["endpoint"]),
        (&json!(format!("{NAME}:{port}")), &json!(app.address))
    );

    for line in [
        format!("GET http://{NAME}/"),
        format!("CONNECT {NAME}:1"),
        format!("CONNECT test:{port}"),
        format!("GET http://a.test.invalid:{port}/"),
        "GET /".into(),
    ] {
        assert_eq!(ask(&proxy, &line).await.status().await, 403, "{line}");
    }
    assert_eq!(
        ask(&proxy, &format!("CONNECT {NAME}")).await.status().await,
        400
    );
    assert_eq!(app.connections(), 2);
}

#[tokio::test]
async fn a_name_that_later_resolves_to_an_internal_address_is_refused() {
    let (dns, app) = (Dns::start().await, Backend::echo().await);
    let port = app.address.port();
    let inside = tokio::net::TcpListener::bind(("127.0.0.2", port))
        .await
        .unwrap();
    let proxy = gateway(
        &dns,
        "",
        &[&format!("--allow={NAME}:{port},127.0.0.1:{port},0.0.0.0/0")],
    )
    .await;
    let status = async || proxy.get_from(&format!("{NAME}:{port}"), "/").await.status;
    assert_eq!(status().await, 200);
    let _ = dns.answer.send_replace(Ok([127, 0, 0, 2].into()));
    eventually("403", async || status().await == 403).await;
    assert_eq!(
        ask(&proxy, &format!("CONNECT {NAME}:{port}"))
            .await
            .status()
            .await,
        403
    );
    assert_eq!(
        proxy.logged("failure", "forbidden").await["failure_detail"],
        "a loopback address"
    );
    assert!(inside.into_std().unwrap().accept().is_err());

    let _ = dns.answer.send_replace(Err(ResponseCode::NXDomain));
    assert_eq!(status().await, 502);
}

#[tokio::test]
async fn a_labelled_service_allows_its_name_and_tls_to_it_is_verified() {
    let (dns, ca) = (Dns::start().await, Identity::new_ca("ca.test"));
    let (good, bad) = (
        Backend::presenting(&ca.issue(NAME), None).await,
        Backend::presenting(&Identity::new(NAME), None).await,
    );
    let [good_port, bad_port] = [&good, &bad].map(|backend| backend.address.port());
    let manifests = |label: &str| {
        let ports = [good_port, bad_port].map(|port| json!({"port": port, "appProtocol": "https"}));
        json!({
            "kind": "Service", "metadata": {"name": "api", "labels": {"gunwale.dev/egress": label}},
            "spec": {"type": "ExternalName", "externalName": NAME, "ports": ports},
        })
    };
    let mount = Mount::of(&ca, &ca);
    let addresses = format!("--allow={},{}", good.address, bad.address);
    let proxy = gateway(
        &dns,
        manifests("true"),
        &[&addresses, "--ca", &mount.path("ca.crt")],
    )
    .await;
    let get = async |port| proxy.get_from(&format!("{NAME}:{port}"), "/").await;
    assert_eq!(get(good_port).await.header("echo-version"), "HTTP/2.0");
    assert_eq!(proxy.logged("status", 200).await["kind"], "Service");
    assert_eq!(get(bad_port).await.status, 502);
    proxy.apply(manifests("false")).await;
    assert_eq!(get(good_port).await.status, 403);
}

#[tokio::test]
async fn an_https_url_is_never_sent_in_plain_text() {
    let (dns, app) = (Dns::start().await, Backend::echo().await);
    let proxy = gateway(&dns, "", &[&format!("--allow={}", app.address)]).await;
    for (scheme, status) in [("http", 200), ("HTTPS", 502)] {
        assert_eq!(
            ask(&proxy, &format!("GET {scheme}://{}/", app.address))
                .await
                .status()
                .await,
            status
        );
    }
}

#[tokio::test]
async fn plain_http_moves_to_443_only_if_nothing_allows_port_80() {
    let dns = Dns::start().await;
    // So that nothing is dialled. The log says whose rule was taken.
    let _ = dns.answer.send_replace(Err(ResponseCode::NXDomain));
    let declared = ["both.test", "service.test"].map(|name| {
        json!({
            "kind": "Service", "metadata": {"name": name.replace('.', "-"), "labels": {"gunwale.dev/egress": "true"}},
            "spec": {"type": "ExternalName", "externalName": name, "ports": [{"port": 443}]},
        })
    });
    let flags = ["--allow=both.test:80,*.wide.test,a.wide.test:443,flag.test:443"];
    let proxy = gateway(&dns, json!(declared), &flags).await;
    for (host, rule) in [
        ("both.test", "both.test"),
        ("a.wide.test", "*.wide.test"),
        ("service.test", "service-test"),
        ("flag.test", "flag.test"),
    ] {
        assert_eq!(proxy.get_from(host, "/").await.status, 502);
        assert_eq!(proxy.logged("host", host).await["name"], rule);
    }
    assert_eq!(proxy.get_from("other.test", "/").await.status, 403);
}
