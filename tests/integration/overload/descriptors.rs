//! Idle connections and one tenant's tunnels leave file descriptors for other requests.

use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::raise_own_descriptor_limit;
use crate::harness::*;

const LIMIT: usize = 400;

async fn start_with_few_descriptors(manifests: String) -> Proxy {
    raise_own_descriptor_limit();
    let usual = Proxy::command();
    let usual = usual.as_std();
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", &format!("ulimit -n {LIMIT} && exec \"$0\" \"$@\"")])
        .arg(usual.get_program())
        .args(["ingress", "--workers=2"])
        .env_clear()
        .envs(usual.get_envs().map(|(name, value)| (name, value.unwrap())))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    Proxy::start_by(&mut command, manifests).await
}

#[tokio::test]
async fn tunnels_to_three_services_leave_room_for_a_fourth() {
    let sockets = Backend::accepting(async |mut tcp| {
        let switch = "HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n";
        let _ = tcp.read(&mut [0; 4096]).await;
        tcp.write_all(switch.as_bytes()).await.unwrap();
        let (mut reader, mut writer) = tcp.split();
        let _ = tokio::io::copy(&mut reader, &mut writer).await;
    })
    .await;
    let app = Backend::echo().await;
    let paths = ["/a", "/b", "/c"];
    let busy = paths.map(|path| route(path).to(&sockets).to_string());
    let proxy =
        start_with_few_descriptors(format!("{}{}", busy.concat(), route("/").to(&app))).await;

    let mut tunnels = Vec::new();
    for path in paths.iter().cycle().take(LIMIT) {
        let upgrade = "connection: upgrade\r\nupgrade: websocket";
        let request = format!("GET {path} HTTP/1.1\r\nhost: app.test\r\n{upgrade}\r\n\r\n");
        let mut client = proxy.raw(request).await;
        match &client.read_headers().await[9..12] {
            "101" => tunnels.push(client),
            status => assert_eq!(status, "503"),
        }
        assert_eq!(proxy.get("/").await.status, 200);
    }
    assert!(tunnels.len() > LIMIT / 4, "only {} tunnels", tunnels.len());
    let refusal = proxy.logged("failure", "overloaded").await;
    assert!(refusal.to_string().contains("file descriptors are short"));
    for tunnel in &mut tunnels {
        tunnel.send("ping").await;
        assert_eq!(tunnel.take(4).await, b"ping");
    }
}

#[tokio::test]
async fn idle_backend_connections_give_way_to_new_ones() {
    for app in [Backend::echo().await, Backend::echo().await.h2c()] {
        let paths = Vec::from_iter((0..LIMIT + 50).map(|index| format!("/{index}")));
        let routes = paths.iter().map(|path| route(path).to(&app).to_string());
        let proxy = start_with_few_descriptors(routes.collect()).await;
        let mut client = Client::http1(proxy.http).await;
        for path in &paths {
            assert_eq!(client.get(path).await.status, 200, "{path}");
        }
    }
}

#[tokio::test]
async fn the_longest_idle_clients_are_disconnected_first() {
    let app = Backend::echo().await;
    let proxy = start_with_few_descriptors(route("/").to(&app).to_string()).await;
    let mut oldest = Client::h2c(proxy.http).await;
    assert_eq!(oldest.get("/").await.status, 200);
    let mut crowd = Vec::new();
    for _ in 0..LIMIT * 2 / 3 {
        let mut client = proxy.raw("GET / HTTP/1.1\r\nhost: app.test\r\n\r\n").await;
        client.read_headers().await;
        crowd.push(client);
    }
    crowd[0].rest().await.unwrap();
    eventually("the oldest to be closed", async || oldest.is_closed()).await;
    let newest = crowd.last_mut().unwrap();
    newest
        .send("GET / HTTP/1.1\r\nhost: app.test\r\n\r\n")
        .await;
    assert_eq!(newest.status().await, 200);
}
