//! Sends a little traffic, so that the admin page has something to show.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http::{Request, Uri};

use crate::http_client::HttpClient;

/// The weight, host and path of each request. blog.localhost is left out, because users are told to
/// count its split.
const REQUESTS: [(usize, &str, &str); 8] = [
    (40, "store.localhost", "/"),
    (20, "store.localhost", "/search"),
    (20, "checkout.localhost", "/pay"),
    (14, "store.localhost", "/stock/1042"),
    (3, "store.localhost", "/search/slow"),
    (1, "store.localhost", "/reviews"),
    (1, "store.localhost", "/search/error"),
    (1, "stroe.localhost", "/"),
];
const MEAN_PAUSE: Duration = Duration::from_millis(40);
const TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn send_requests(proxy: SocketAddr) {
    let client = HttpClient::of(&Uri::default());
    let requests = Vec::from_iter(
        REQUESTS
            .iter()
            .flat_map(|&(weight, host, path)| std::iter::repeat_n((host, path), weight)),
    );
    while let Some((host, path)) = fastrand::choice(&requests) {
        if let Ok(request) = Request::get(format!("http://{proxy}{path}"))
            .header(HOST, *host)
            .body(Bytes::new())
        {
            let _ = tokio::time::timeout(TIMEOUT, client.call(request, 64 * 1024)).await;
        }
        tokio::time::sleep(MEAN_PAUSE.mul_f64(2.0 * fastrand::f64())).await;
    }
}
