use http::Request;
use tokio::io::{AsyncRead, AsyncWrite};

use super::*;

/// A 400 is long. Responds without a length once the body has begun, and resets the connection. A kernel does the
/// same when a server closes with unread input.
async fn respond_early(mut stream: impl AsyncRead + AsyncWrite + Unpin, status: u16) {
    while stream.read_u8().await.unwrap() != b'#' {}
    let text = "the whole text".repeat(if status == 400 { 1000 } else { 1 });
    let response = format!("HTTP/1.1 {status} Early\r\n\r\n{text}");
    stream.write_all(response.as_bytes()).await.unwrap();
    stream.flush().await.unwrap();
}

async fn backend(status: u16, uses_tls: bool) -> Backend {
    let acceptor = Identity::new("backend.test").acceptor(&["http/1.1"], None);
    let backend = Backend::accepting(move |tcp| {
        let acceptor = acceptor.clone();
        async move {
            let socket = socket2::SockRef::from(&tcp);
            socket.set_linger(Some(std::time::Duration::ZERO)).unwrap();
            match uses_tls {
                true => respond_early(acceptor.accept(tcp).await.unwrap(), status).await,
                false => respond_early(tcp, status).await,
            }
        }
    })
    .await;
    if uses_tls { backend.https() } else { backend }
}

#[tokio::test]
async fn an_early_error_that_ends_in_a_reset_arrives_whole() {
    for uses_tls in [false, true] {
        let app = backend(413, uses_tls).await;
        let proxy = Proxy::start(route("/").to(&app)).await;
        for size in [100, 100_000, 4 << 20].repeat(5) {
            for mut client in proxy.every_client().await {
                let response = client.post("/", vec![b'#'; size]).await;
                assert_eq!(
                    (response.status, &*response.text()),
                    (413, "the whole text")
                );
            }
        }
    }
}

#[tokio::test]
async fn only_a_short_client_error_may_end_in_a_reset() {
    for status in [200, 400, 500] {
        let app = backend(status, false).await;
        let proxy = Proxy::start(route("/").to(&app)).await;
        for mut client in proxy.every_client().await {
            if let Ok(response) = client
                .send(Request::post("/").body(body("#")).unwrap())
                .await
            {
                assert!(FullResponse::read(response).await.is_err());
            }
        }
    }
}
