//! The sidecar's way in.

use http::Request;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::harness::*;

const IDENTITY: &str = "x-forwarded-client-cert";

fn sidecar(app: &Backend, suffix: &str) -> Command {
    let mut command = Proxy::command();
    command.args([
        "sidecar",
        &format!("--inbound=127.0.0.1:0={}{suffix}", app.address.port()),
    ]);
    command
}

#[tokio::test]
async fn each_port_takes_both_versions_over_tls_and_speaks_the_apps() {
    let (app, identity) = (Backend::echo().await, Identity::new("app.test"));
    let mount = Mount::of(&identity, &identity);
    let second = format!("--inbound=127.0.0.1:0={}/h2c", app.address);
    let proxy = Proxy::run(sidecar(&app, "").arg(second).args(mount.pair_flags())).await;
    for (address, version) in [(proxy.http, "HTTP/1.1"), (proxy.https, "HTTP/2.0")] {
        for protocol in ["http/1.1", "h2"] {
            let request = Request::post("/a/../%7e")
                .header(IDENTITY, "forged")
                .header("x-forwarded-for", "192.0.2.1");
            let response = Client::tls(address, protocol)
                .await
                .fetch(request.body(body("hello")).unwrap())
                .await;
            assert_eq!(
                (response.header("echo-version"), &*response.text()),
                (version, "hello")
            );
            assert!(response.header("echo-uri").ends_with("/a/../%7e"));
            assert_eq!(
                (response.saw(IDENTITY), response.saw("x-forwarded-for")),
                (vec![], vec!["127.0.0.1"])
            );
            assert_eq!(
                proxy
                    .logged("request_id", response.saw("x-request-id")[0])
                    .await["kind"],
                "Inbound"
            );
        }
    }
}

#[tokio::test]
async fn the_sidecar_waits_for_a_key_pair_reloads_it_and_keeps_the_last_good_one() {
    let (app, mount) = (Backend::echo().await, Mount::empty());
    let proxy = Proxy::listening(sidecar(&app, "").args(mount.pair_flags())).await;
    proxy.wait_for_log("tls.crt").await;
    assert_eq!(proxy.admin_get("/readyz").await.status, 503);
    assert_eq!(proxy.admin_get("/healthz").await.status, 200);

    let is_served = async |identity: &Identity| {
        identity.is_presented_on(&connect_tls(proxy.http, "app.test", &tls_client(&["h2"])).await)
    };
    let [first, second] = ["app.test"; 2].map(Identity::new);
    mount.swap(&first, &first);
    proxy.until_ready().await;
    assert!(is_served(&first).await);
    let mut early = Client::tls(proxy.http, "h2").await;
    mount.swap(&second, &second);
    eventually("the second", async || is_served(&second).await).await;

    for (pem, cause) in [
        (&first.certificate_pem()[..], "key"),
        (&second.certificate_pem()[..200], "damaged"),
    ] {
        std::fs::write(mount.path("tls.crt"), pem).unwrap();
        assert!(proxy.wait_for_log(cause).await.contains("last good"));
        assert!(is_served(&second).await);
        eventually("the admin page's problem", async || {
            let problems = proxy.api("/api/page/problems?q=tls.crt").await;
            let message = &problems["items"][0]["problems"][0]["message"];
            message.to_string().contains(cause)
        })
        .await;
    }
    assert_eq!(
        proxy
            .metric(r#"gunwale_last_good input="certificate""#)
            .await,
        1.0
    );
    assert_eq!(early.get("/").await.status, 200);
}

#[tokio::test]
async fn only_verified_clients_pass_and_nobody_can_claim_an_identity() {
    let (app, server) = (Backend::echo().await, Identity::new("app.test"));
    let [ca, next_ca] = ["ca.test", "next.test"].map(Identity::new_ca);
    let mount = Mount::of(&server, &ca);
    let flags = [
        "--trusted-proxies=127.0.0.1",
        "--client-ca",
        &mount.path("ca.crt"),
    ];
    let proxy = Proxy::run(sidecar(&app, "").args(mount.pair_flags()).args(flags)).await;
    let call = async |connector: &tokio_rustls::TlsConnector| {
        let mut client =
            Client::over(connect_tls(proxy.http, "app.test", connector).await, true).await;
        let request = Request::get("/")
            .header(IDENTITY, "DNS=admin")
            .header("x_forwarded_client_cert", "DNS=admin");
        FullResponse::read(client.send(request.body(body("")).unwrap()).await.ok()?)
            .await
            .ok()
    };
    let (member, untrusted) = (
        ca.issue("caller.test").client(),
        next_ca.issue("caller.test").client(),
    );
    // The second resumes the first's session.
    for _ in 0..2 {
        let response = call(&member).await.unwrap();
        let [seen] = response.saw(IDENTITY)[..] else {
            panic!("{response:?}")
        };
        assert!(
            seen.ends_with(r#";Subject="CN=caller.test";DNS=caller.test"#),
            "{seen}"
        );
        assert!(response.saw("x_forwarded_client_cert").is_empty());
    }
    assert!(call(&tls_client(&["h2"])).await.is_none() && call(&untrusted).await.is_none());

    mount.swap(&server, &next_ca);
    eventually("the new CA", async || call(&untrusted).await.is_some()).await;
    assert!(call(&member).await.is_none(), "not even by an old session");
}

#[tokio::test]
async fn tcp_is_relayed_with_its_half_close_and_the_server_may_speak_first() {
    let ((app, mut calls), identity) = (Backend::scripted().await, Identity::new("app.test"));
    let mount = Mount::of(&identity, &identity);
    let proxy = Proxy::run(sidecar(&app, "/tcp").args(mount.pair_flags())).await;
    let mut client = connect_tls(proxy.http, "app.test", &tls_client(&["postgresql"])).await;
    let mut server = Raw::new(calls.next_socket().await);
    server.send("220 ").await;
    assert_eq!(client.read_u32().await.unwrap().to_be_bytes(), *b"220 ");
    client.write_all(b"\0 not HTTP").await.unwrap();
    client.shutdown().await.unwrap();
    assert_eq!(server.rest().await.unwrap(), "\0 not HTTP");
    server.send("bye").await;
    drop(server);
    let mut rest = String::new();
    client.read_to_string(&mut rest).await.unwrap();
    assert_eq!(rest, "bye");
    let entry = proxy.logged("protocol", "TCP").await;
    assert_eq!(
        (&entry["bytes_received"], &entry["bytes_sent"]),
        (&10.into(), &7.into())
    );

    drop(app);
    let _client = connect_tls(proxy.http, "app.test", &tls_client(&[])).await;
    proxy.logged("failure", "connect_failed").await;
}

#[tokio::test]
async fn a_websocket_passes() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::run(&mut sidecar(&app, "/h2c")).await;
    let upgrade = "Connection: upgrade\r\nUpgrade: websocket\r\n\r\n";
    let mut client = proxy
        .raw(format!("GET / HTTP/1.1\r\nHost: a\r\n{upgrade}"))
        .await;
    let (mut server, _) = calls.next().await;
    server
        .send(format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}hi"))
        .await;
    assert!(client.read_headers().await.starts_with("HTTP/1.1 101"));
    assert_eq!(client.take(2).await, b"hi");
}

#[tokio::test]
async fn the_sidecar_serves_for_as_long_as_the_app_does() {
    let app = Backend::echo().await;
    let mut proxy = Proxy::run(&mut sidecar(&app, "")).await;
    proxy.terminate();
    proxy.wait_for_log("waiting for the app").await;
    assert_eq!(proxy.admin_get("/readyz").await.status, 503);
    eventually("two looks at the app", async || app.connections() >= 2).await;
    assert_eq!(proxy.get("/").await.status, 200);
    drop(app);
    assert!(proxy.exited().await.success());
}

#[tokio::test]
async fn mistaken_flags_are_explained() {
    for (flags, complaint) in [
        ("--inbound=8443", "LISTEN=APP"),
        ("--inbound=8080=8080", "would loop"),
        ("--inbound=8443=http://app", "/h2c"),
        ("--inbound=8443=8080 --client-ca=ca", "--cert"),
        ("--outbound=0.0.0.0:15001 --watch-namespace=a", "loopback"),
        ("--outbound=15001", "--watch-namespace"),
    ] {
        let output = Proxy::command()
            .arg("sidecar")
            .args(flags.split(' '))
            .output()
            .await
            .unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && errors.contains(complaint),
            "{flags}: {errors}"
        );
    }
}

#[tokio::test]
async fn a_key_given_in_place_of_its_file_is_not_shown() {
    let key = Identity::new("app.test").key_pem();
    let mut command = sidecar(&Backend::echo().await, "");
    let output = command.arg("--cert=a").env("GUNWALE_KEY", &key).output();
    let said = String::from_utf8(soon("an exit", output).await.unwrap().stderr).unwrap();
    assert!(said.contains("holds a key") && !said.contains(key.lines().nth(1).unwrap()));
}

#[tokio::test]
async fn a_grpc_stream_passes_with_its_trailers() {
    let (app, identity) = (Backend::echo().await, Identity::new("app.test"));
    let mount = Mount::of(&identity, &identity);
    let proxy = Proxy::run(sidecar(&app, "/h2c").args(mount.pair_flags())).await;
    let (feeder, upload) = streaming();
    let request = Request::post("/echo")
        .header("content-type", "application/grpc")
        .header("te", "trailers");
    let mut client = Client::tls(proxy.http, "h2").await;
    let response = client.send(request.body(upload).unwrap()).await.unwrap();
    feeder.data("\0\0\0\0\x02hi").await;
    feeder.trailer("grpc-status", "0").await;
    let response = FullResponse::read(response).await.unwrap();
    assert_eq!(response.text(), "\0\0\0\0\x02hi");
    assert_eq!(response.trailers["grpc-status"], "0");
}
