//! NTLM and Negotiate sign in a connection, which no other client may then use.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;

use super::*;

/// `SCHEME hello` starts a handshake, and `SCHEME USER` must follow on the same connection.
async fn windows_server() -> Backend {
    Backend::accepting(|tcp| async {
        let state = Arc::new(Mutex::new((false, None::<String>)));
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let (was_challenged, user) = &mut *state.lock().unwrap();
            let credentials = request.headers().get("authorization");
            match credentials.and_then(|value| value.to_str().unwrap().split_once(' ')) {
                Some((_, "hello")) => (*was_challenged, *user) = (true, None),
                Some((_, name)) if *was_challenged => *user = Some(name.to_owned()),
                _ => {}
            }
            let response = Response::builder().status(if user.is_some() { 200 } else { 401 });
            let user = user.clone().unwrap_or_default();
            let response = response.header("x-user", &user).body(body(user));
            async { Ok::<_, Infallible>(response.unwrap()) }
        });
        let server = auto::Builder::new(TokioExecutor::new());
        let _ = server.serve_connection(TokioIo::new(tcp), service).await;
    })
    .await
}

async fn sign_in(client: &mut Client, scheme: &str, user: &str, headers: &[(&str, &str)]) {
    for (word, status) in [("hello", 401), (user, 200)] {
        let credentials = format!("{scheme} {word}");
        let headers = [headers, &[("authorization", &credentials)]].concat();
        assert_eq!(client.fetch(get_with("/", &headers)).await.status, status);
    }
}

async fn assert_only_signed_in_clients_pass(proxy: &Proxy) {
    let schemes = ["NTLM", "Negotiate", "negotiate", "Kerberos"];
    for (mut ann, scheme) in proxy.every_client().await.into_iter().zip(schemes) {
        sign_in(&mut ann, scheme, "ann", &[]).await;
        for _ in 0..4 {
            assert_eq!(proxy.get("/").await.status, 401);
            assert_eq!(ann.get("/").await.status, 200);
        }
    }
    assert_eq!(proxy.get("/").await.status, 401);
}

#[tokio::test]
async fn a_signed_in_connection_serves_only_its_own_client() {
    let [one, other] = [windows_server().await, windows_server().await];
    let over_h2c = windows_server().await.h2c();
    let echo = Backend::echo().await;
    let plain = ingress("app", "/", &[]);
    let canary = ingress_to(
        "next",
        "next",
        "/",
        &[("canary", "true"), ("canary-weight", "50")],
    );
    for manifests in [
        plain.clone() + &service("app", &[&one]),
        plain.clone() + &service("app", &[&one, &other]),
        plain.clone() + &service("app", &[&over_h2c]),
        plain.clone() + &canary + &service("app", &[&one]) + &service("next", &[&other]),
        ingress("app", "/", &[AUTH_URL]) + &service("auth", &[&one]) + &service("app", &[&echo]),
    ] {
        assert_only_signed_in_clients_pass(&Proxy::start(manifests).await).await;
    }
}

#[tokio::test]
async fn the_clients_of_a_trusted_proxy_do_not_share_a_sign_in() {
    let app = windows_server().await;
    let proxy = Proxy::start_with(route("/").to(&app), &["--trusted-proxies=127.0.0.1"]).await;
    let mut balancer = Client::http1(proxy.http).await;
    let [ann, bob] = ["192.0.2.1", "192.0.2.2"].map(|address| [("x-forwarded-for", address)]);
    sign_in(&mut balancer, "NTLM", "ann", &ann).await;
    assert_eq!(balancer.fetch(get_with("/", &bob)).await.status, 401);
    sign_in(&mut balancer, "NTLM", "bob", &bob).await;
    assert_eq!(balancer.fetch(get_with("/", &ann)).await.text(), "ann");
}

#[tokio::test]
async fn a_signed_in_connection_closes_with_its_client() {
    let (app, mut calls) = Backend::scripted().await;
    let proxy = Proxy::start(route("/").to(&app)).await;
    let request = "GET / HTTP/1.1\r\nhost: app.test\r\nauthorization: NTLM ann\r\n\r\n";
    let mut client = proxy.raw(request).await;
    let (mut connection, _) = calls.next().await;
    connection
        .send("HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
        .await;
    assert_eq!(client.status().await, 200);
    drop(client);
    assert_eq!(connection.rest().await.unwrap(), "");
}
