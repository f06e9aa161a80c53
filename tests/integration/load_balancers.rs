//! The PROXY protocol, trusted proxies and TLS versions.

use http::Request;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::harness::*;

const GET: &str = "GET / HTTP/1.1\r\nHost: app.test\r\n\r\n";
const V1: &[u8] = b"PROXY TCP4 192.0.2.7 192.0.2.1 4000 80\r\n";
/// With one extension, as clouds send.
const V2: &[u8] =
    b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x11\xc0\0\x02\x08\xc0\0\x02\x01\x0f\xa0\0\x50\xea\0\x02ab";
const V2_LOCAL: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x20\0\0\0";

async fn behind_a_balancer(app: &Backend) -> Proxy {
    Proxy::start_with(
        route("/").to(app),
        &["--proxy-protocol-from", "10.0.0.0/8, 127.0.0.1"],
    )
    .await
}

#[tokio::test]
async fn a_proxy_header_names_the_client_however_it_is_split() {
    let app = Backend::echo().await;
    let proxy = behind_a_balancer(&app).await;
    for (header, client) in [
        (V1, "192.0.2.7"),
        (V2, "192.0.2.8"),
        (
            b"PROXY TCP6 2001:db8::7 2001:db8::1 4000 80\r\n",
            "2001:db8::7",
        ),
        (b"PROXY UNKNOWN\r\n", "127.0.0.1"),
        (V2_LOCAL, "127.0.0.1"),
    ] {
        let bytes = [header, GET.as_bytes()].concat();
        for piece in [bytes.len(), 1] {
            let mut raw = Raw::connect(proxy.http).await;
            for part in bytes.chunks(piece) {
                raw.send(part).await;
            }
            assert!(
                raw.read_headers()
                    .await
                    .contains(&format!("saw-x-forwarded-for: {client}\r\n")),
                "{client}"
            );
        }
    }
}

#[tokio::test]
async fn a_proxy_header_comes_before_tls_and_http2() {
    let app = Backend::echo().await;
    let proxy = behind_a_balancer(&app).await;
    let announced = async |address| {
        let mut tcp = TcpStream::connect(address).await.unwrap();
        tcp.write_all(V2).await.unwrap();
        tcp
    };
    let tls = tls_client(&["h2"])
        .connect("app.test".try_into().unwrap(), announced(proxy.https).await)
        .await
        .unwrap();
    for mut client in [
        Client::over(tls, true).await,
        Client::over(announced(proxy.http).await, true).await,
    ] {
        assert_eq!(client.get("/").await.saw("x-forwarded-for"), ["192.0.2.8"]);
    }
}

#[tokio::test]
async fn only_a_load_balancer_may_send_a_proxy_header_and_it_must() {
    let app = Backend::echo().await;
    let proxy = behind_a_balancer(&app).await;
    drop(Raw::connect(proxy.http).await);
    let too_long = format!("PROXY {}", "x".repeat(200));
    let bad = [
        &b""[..],
        b"PROXY TCP4 nonsense\r\n",
        b"PROXY UNKNOWN \r\xc3\xa9\r\n",
        too_long.as_bytes(),
        b"\r\n\r\n\0\r\nQUIT\n\x21\x11\xff\xff",
    ];
    for header in bad {
        let answer = proxy
            .raw([header, GET.as_bytes()].concat())
            .await
            .rest()
            .await;
        assert_eq!(answer.unwrap_or_default(), "");
    }
    assert_eq!(
        proxy
            .metric("gunwale_refused_connections_total reason=\"proxy_header\"")
            .await,
        bad.len() as f64
    );

    let direct = Proxy::start_with(
        route("/").to(&app),
        &["--proxy-protocol-from", "10.0.0.0/8"],
    )
    .await;
    assert_eq!(
        direct
            .raw([V1, GET.as_bytes()].concat())
            .await
            .status()
            .await,
        400
    );
    assert_eq!(app.connections(), 0);
    assert_eq!(direct.get("/").await.status, 200);
}

#[tokio::test]
async fn health_checks_work_with_a_proxy_header_or_without() {
    let proxy = behind_a_balancer(&Backend::echo().await).await;
    for header in [&b""[..], V1, V2, V2_LOCAL] {
        let mut check = Raw::connect(proxy.admin).await;
        check
            .send([header, b"GET /readyz HTTP/1.1\r\nHost: x\r\n\r\n"].concat())
            .await;
        assert_eq!(check.status().await, 200);
    }
}

#[tokio::test]
async fn a_trusted_proxys_chain_is_read_from_the_right() {
    let app = Backend::echo().await;
    let proxy = Proxy::start_with(
        route("/").to(&app),
        &["--trusted-proxies", "127.0.0.0/8,10.0.0.0/8,"],
    )
    .await;
    for (sent, forwarded) in [
        (&[][..], "127.0.0.1"),
        (&["192.0.2.1"], "192.0.2.1, 127.0.0.1"),
        (
            &["10.9.9.9, 198.51.100.1", "192.0.2.2:4000,10.0.0.1"],
            "192.0.2.2, 10.0.0.1, 127.0.0.1",
        ),
        (
            &["192.0.2.9, unknown, ::ffff:10.0.0.2"],
            "10.0.0.2, 127.0.0.1",
        ),
        (&["[2001:db8::1]:4000"], "2001:db8::1, 127.0.0.1"),
    ] {
        let request = sent.iter().fold(Request::get("/"), |request, &line| {
            request.header("x-forwarded-for", line)
        });
        let response = Client::http1(proxy.http)
            .await
            .fetch(request.body(body("")).unwrap())
            .await;
        assert_eq!(response.saw("x-forwarded-for"), [forwarded]);
        let entry = proxy
            .logged("request_id", response.saw("x-request-id")[0])
            .await;
        assert_eq!(entry["client"], forwarded.split(", ").next().unwrap());
    }
}

#[tokio::test]
async fn only_a_trusted_proxy_can_say_that_the_client_used_https() {
    let app = Backend::echo().await;
    let strict = route("/")
        .to(&app)
        .annotated("gunwale.dev/https-redirect", "true");
    let request = || {
        let claims = [
            ("x-forwarded-proto", "https"),
            ("x-forwarded-host", "shop.test"),
            ("x-forwarded-port", "443"),
            ("x_forwarded_for", "forged"),
        ];
        claims
            .into_iter()
            .fold(Request::get("/"), |request, (name, value)| {
                request.header(name, value)
            })
            .body(body(""))
            .unwrap()
    };
    let wary = Proxy::start_with(&strict, &["--trusted-proxies", "10.0.0.0/8"]).await;
    assert_eq!(
        Client::http1(wary.http).await.fetch(request()).await.status,
        308
    );

    let trusting = Proxy::start_with(&strict, &["--trusted-proxies", "127.0.0.1"]).await;
    let response = Client::http1(trusting.http).await.fetch(request()).await;
    let seen = [
        "x-forwarded-proto",
        "x-forwarded-host",
        "x-forwarded-port",
        "x_forwarded_for",
    ]
    .map(|name| response.saw(name).concat());
    assert_eq!(seen, ["https", "shop.test", "443", ""]);
}

#[tokio::test]
async fn an_older_tls_than_the_minimum_is_refused() {
    let proxy = Proxy::start_with(route("/"), &["--tls-min-version", "1.3"]).await;
    for (version, is_accepted) in [
        (&rustls::version::TLS12, false),
        (&rustls::version::TLS13, true),
    ] {
        let tcp = TcpStream::connect(proxy.https).await.unwrap();
        let handshake = tls_client_of(&[version], &[])
            .connect("app.test".try_into().unwrap(), tcp)
            .await;
        assert_eq!(handshake.is_ok(), is_accepted);
    }
}
