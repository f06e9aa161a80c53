use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use http::Request;
use tokio::net::{TcpListener, TcpStream};

use crate::harness::*;

#[tokio::test]
async fn listeners_and_endpoints_may_be_ipv6() {
    let app = Backend::echo().await;
    let pod = TcpListener::bind("[::1]:0").await.unwrap();
    let manifests = route("/").to_address(pod.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut near, _)) = pod.accept().await {
            let mut far = TcpStream::connect(app.address).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        }
        drop(app);
    });
    let flags = ["--http=[::1]:0", "--https=[::1]:0", "--admin=[::1]:0"];
    let proxy = Proxy::start_with(manifests, &flags).await;
    for mut client in proxy.every_client().await {
        assert_eq!(client.get("/").await.saw("x-forwarded-for"), ["::1"]);
    }
    let endpoint = &proxy.logged("client", "::1").await["endpoint"];
    assert!(endpoint.as_str().unwrap().starts_with("[::1]:"));
    assert_eq!(proxy.admin_get("/readyz").await.status, 200);
}

#[tokio::test]
async fn a_dual_stack_listener_checks_mapped_peers_as_ipv4() {
    let app = Backend::echo().await;
    let (v4, v6) = (
        IpAddr::V4(Ipv4Addr::LOCALHOST),
        IpAddr::V6(Ipv6Addr::LOCALHOST),
    );
    for (trusted, chains) in [
        ("127.0.0.0/8", ["192.0.2.7, 127.0.0.1", "::1"]),
        ("::1", ["127.0.0.1", "192.0.2.7, ::1"]),
    ] {
        let flags = ["--http=[::]:0", "--trusted-proxies", trusted];
        let proxy = Proxy::start_with(route("/").to(&app), &flags).await;
        for (address, chain) in [v4, v6].into_iter().zip(chains) {
            let request = Request::get("/").header("x-forwarded-for", "192.0.2.7");
            let mut client = Client::http1(SocketAddr::new(address, proxy.http.port())).await;
            let response = client.fetch(request.body(body("")).unwrap()).await;
            assert_eq!(response.saw("x-forwarded-for"), [chain]);
        }
    }

    let flags = ["--http=[::]:0", "--proxy-protocol-from=127.0.0.0/8"];
    let proxy = Proxy::start_with(route("/").to(&app), &flags).await;
    let header = "PROXY TCP4 192.0.2.7 192.0.2.1 4000 80\r\n";
    for (address, header, client) in [(v4, header, "192.0.2.7"), (v6, "", "::1")] {
        let mut raw = Raw::connect(SocketAddr::new(address, proxy.http.port())).await;
        raw.send(format!("{header}GET / HTTP/1.1\r\nHost: app.test\r\n\r\n"))
            .await;
        let head = raw.read_headers().await;
        assert!(
            head.contains(&format!("saw-x-forwarded-for: {client}\r\n")),
            "{head}"
        );
    }
}
