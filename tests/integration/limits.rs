//! Every wait and count has a bound, and passing it gives a clear answer.

use std::time::Duration;

use http::{Request, Response};
use http_body_util::BodyExt;
use tokio::net::TcpStream;

use crate::harness::*;

const GET: &str = "GET / HTTP/1.1\r\nHost: app.test\r\n\r\n";

/// Sends more than any buffer holds.
async fn endless() -> Backend {
    Backend::new(|_| async {
        let (feeder, endless) = streaming();
        tokio::spawn(async move {
            let chunk = noise(1 << 16);
            while feeder.data(chunk.clone()).await {}
        });
        Response::new(endless)
    })
    .await
}

#[tokio::test]
async fn the_header_timeout_runs_from_the_first_byte() {
    let proxy = Proxy::start_with(route("/"), &["--head-timeout", "100ms"]).await;
    let mut idle = Raw::connect(proxy.http).await;
    assert_eq!(
        proxy.raw("GET / HTTP/1.1\r\nHost").await.status().await,
        408
    );
    idle.send(GET).await;
    assert_eq!(idle.status().await, 503);
}

#[tokio::test]
async fn silent_connections_are_closed() {
    let proxy = Proxy::start_with(
        route("/"),
        &[
            "--keep-alive-timeout",
            "100ms",
            "--handshake-timeout",
            "100ms",
        ],
    )
    .await;
    for address in [proxy.http, proxy.https] {
        assert_eq!(Raw::connect(address).await.rest().await.unwrap(), "");
    }
    let mut http2 = proxy
        .raw("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0")
        .await;
    let go_away = "\0\0\x08\x07\0\0\0\0\0";
    assert!(http2.rest().await.unwrap().contains(go_away));
}

#[tokio::test]
async fn a_client_that_stops_sending_its_body_gets_408() {
    let (app, _calls) = Backend::scripted().await;
    let proxy = Proxy::start_with(route("/").to(&app), &["--stall-timeout", "1s"]).await;
    assert_eq!(
        proxy
            .raw("POST / HTTP/1.1\r\nHost: app.test\r\nContent-Length: 9\r\n\r\nhalf")
            .await
            .status()
            .await,
        408
    );
}

#[tokio::test]
async fn an_http2_client_that_opens_no_window_is_cut() {
    let app = endless().await;
    let proxy = Proxy::start_with(route("/").to(&app), &["--stall-timeout", "1s"]).await;
    let _unread = Client::h2c(proxy.http)
        .await
        .send(Request::get("/").body(body("")).unwrap())
        .await;
    assert_eq!(
        proxy.logged("status", 200).await["failure"],
        "client_timeout"
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_http1_client_that_stops_reading_is_cut() {
    let app = endless().await;
    let proxy = Proxy::start_with(route("/").to(&app), &["--stall-timeout", "1s"]).await;
    let _unread = proxy.raw(GET).await;
    assert_eq!(
        proxy.logged("status", 200).await["failure"],
        "client_timeout"
    );
}

#[tokio::test]
async fn a_silent_backend_gives_504_and_is_not_asked_again() {
    let ((silent, _calls), (mute, _more_calls)) =
        (Backend::scripted().await, Backend::scripted().await);
    let mute = mute.h2c();
    let manifests = format!("{}{}", route("/").to(&silent), route("/h2c").to(&mute));
    let proxy = Proxy::start_with(
        manifests,
        &["--reply-timeout", "100ms", "--connect-timeout", "1s"],
    )
    .await;
    for (path, failure) in [("/", "reply_timeout"), ("/h2c", "connect_timeout")] {
        assert_eq!(proxy.get(path).await.status, 504);
        assert_eq!(proxy.logged("failure", failure).await["attempts"], 1);
    }
}

#[tokio::test]
async fn a_stream_outlives_every_timeout_until_it_falls_silent() {
    let app = Backend::echo().await;
    let flags = [
        "--reply-timeout=1s",
        "--keep-alive-timeout=1s",
        "--stall-timeout=1s",
        "--stream-idle-timeout=2s",
    ];
    let proxy = Proxy::start_with(route("/").to(&app), &flags).await;
    let stream = async |mut client: Client| {
        let (feeder, upload) = streaming();
        let mut response = client
            .send(Request::post("/").body(upload).unwrap())
            .await
            .unwrap();
        for _ in 0..25 {
            tokio::time::sleep(Duration::from_millis(100)).await;
            feeder.data("tick").await;
            assert!(response.frame().await.unwrap().is_ok());
        }
        assert!(FullResponse::read(response).await.is_err());
    };
    tokio::join!(
        stream(Client::http1(proxy.http).await),
        stream(Client::h2c(proxy.http).await)
    );
    assert_eq!(
        proxy.logged("failure", "idle_timeout").await["bytes_sent"],
        100
    );
}

#[tokio::test]
async fn the_header_size_limit_can_be_raised_and_lowered() {
    let request = format!(
        "GET / HTTP/1.1\r\nHost: app.test\r\nToken: {}\r\n\r\n",
        "t".repeat(100_000)
    );
    for (size, status) in [("128KiB", 503), ("8k", 431)] {
        let proxy = Proxy::start_with(route("/"), &["--max-head-size", size]).await;
        assert_eq!(proxy.raw(&request).await.status().await, status);
    }
}

#[tokio::test]
async fn connections_past_the_limit_are_closed_until_one_ends() {
    let proxy = Proxy::start_with(route("/"), &["--max-connections", "2", "--workers", "2"]).await;
    let mut open = [proxy.raw(GET).await, proxy.raw(GET).await];
    assert_eq!([open[0].status().await, open[1].status().await], [503; 2]);
    assert_eq!(Raw::connect(proxy.http).await.rest().await.unwrap(), "");
    assert_eq!(
        proxy
            .metric("gunwale_refused_connections_total reason=\"too_many\"")
            .await,
        1.0
    );

    open[0].half_close().await;
    eventually("room", async || {
        proxy.metric("gunwale_open_connections").await == 1.0
    })
    .await;
    assert_eq!(proxy.get("/").await.status, 503);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn running_out_of_descriptors_passes_and_keeps_no_probe_out() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let app = Backend::echo().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    prlimit(
        Pid::from_raw(proxy.id() as i32),
        Resource::Nofile,
        Rlimit {
            current: Some(64),
            maximum: Some(64),
        },
    )
    .unwrap();
    let mut crowd = Vec::new();
    for _ in 0..64 {
        crowd.push(TcpStream::connect(proxy.http).await.unwrap());
    }
    proxy.wait_for_log("cannot accept").await;
    // More probes than the reserve has places, and then more silent connections.
    for _ in 0..20 {
        assert_eq!(proxy.admin_get("/healthz").await.status, 200);
    }
    for _ in 0..12 {
        crowd.push(TcpStream::connect(proxy.admin).await.unwrap());
    }
    assert_eq!(proxy.admin_get("/readyz").await.status, 200);
    drop(crowd);
    eventually("service", async || proxy.get("/").await.status == 200).await;
}

#[tokio::test]
async fn an_invalid_limit_is_refused_by_name() {
    for flag in [
        "--reply-timeout=0s",
        "--head-timeout=30",
        "--max-head-size=1GiB",
        "--max-resets=0",
        "--trusted-proxies=10.0.0.0/33",
        "--tls-min-version=1.1",
    ] {
        let output = Proxy::command()
            .args(["ingress", "--from", "config", flag])
            .output()
            .await
            .unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(flag.split('=').next().unwrap()),
            "{flag}"
        );
    }
}

#[tokio::test]
async fn silent_connections_keep_no_probe_out() {
    let proxy = Proxy::start(route("/")).await;
    let mut oldest = Raw::connect(proxy.admin).await;
    let mut crowd = Vec::new();
    for _ in 0..256 {
        crowd.push(Raw::connect(proxy.admin).await);
    }
    assert_eq!(proxy.admin_get("/healthz").await.status, 200);
    assert_eq!(oldest.rest().await.unwrap(), "");
    let newest = crowd.last_mut().unwrap();
    newest
        .send("GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
        .await;
    assert_eq!(
        newest.status().await,
        200,
        "the probe did not wait for the crowd to time out"
    );
}
