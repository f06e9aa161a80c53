//! Seeded exchanges with the `h2` crate on both sides: what one side sends, the other side gets.

use std::future::poll_fn;

use bytes::Bytes;
use fastrand::Rng;
use futures_util::future::join_all;
use h2::{RecvStream, SendStream};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::harness::*;

const WINDOWS: [u32; 4] = [1000, 16_385, 65_535, 4 << 20];
const TABLE_SIZES: [u32; 3] = [0, 100, 65_536];

#[derive(Clone, Debug, PartialEq)]
struct Body {
    data: Vec<u8>,
    trailers: Option<HeaderMap>,
}

/// Values repeat, so that `h2` refers to its table. They have every byte that HTTP allows.
fn random_headers(rng: &mut Rng) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for _ in 0..rng.u8(1..8) {
        let name = rng
            .choice(["x-one", "x-two", "accept", "etag", "x-a-much-longer-name"])
            .unwrap();
        let mut source = Rng::with_seed(rng.u64(..12));
        let length = source.choice([0, 1, 7, 126, 127, 300, 7000]).unwrap();
        let value = Vec::from_iter(
            (0..length)
                .map(|_| source.u8(b'!'..))
                .filter(|&byte| byte != 0x7f),
        );
        let mut value = HeaderValue::try_from(value).unwrap();
        value.set_sensitive(rng.u8(..5) == 0);
        headers.append(name, value);
    }
    headers
}

async fn send(mut stream: SendStream<Bytes>, body: Body, mut rng: Rng) {
    let mut rest = Bytes::from(body.data);
    while !rest.is_empty() {
        stream.reserve_capacity(rest.len());
        while stream.capacity() == 0 {
            poll_fn(|cx| stream.poll_capacity(cx))
                .await
                .unwrap()
                .unwrap();
        }
        let most = rng.choice([1, 900, 5000, 100_000]).unwrap();
        let part = rest.split_to(stream.capacity().min(rest.len()).min(most));
        stream.send_data(part, false).unwrap();
    }
    match body.trailers {
        Some(trailers) => stream.send_trailers(trailers).unwrap(),
        None => stream.send_data(Bytes::new(), true).unwrap(),
    }
}

async fn receive(mut stream: RecvStream) -> Body {
    let mut data = Vec::new();
    while let Some(part) = stream.data().await.transpose().unwrap() {
        stream.flow_control().release_capacity(part.len()).unwrap();
        data.extend(part);
    }
    Body {
        data,
        trailers: stream.trailers().await.unwrap(),
    }
}

async fn echo_server(tcp: TcpStream, mut rng: Rng) {
    let mut builder = h2::server::Builder::new();
    builder
        .initial_window_size(rng.choice(WINDOWS).unwrap())
        .header_table_size(rng.choice(TABLE_SIZES).unwrap());
    let mut connection = builder
        .max_header_list_size(1 << 20)
        .handshake(tcp)
        .await
        .unwrap();
    while let Some(Ok((request, mut respond))) = connection.accept().await {
        let ((head, body), rng) = (request.into_parts(), rng.fork());
        tokio::spawn(async move {
            let (body, mut response) = (receive(body).await, Response::new(()));
            *response.headers_mut() = head.headers;
            send(respond.send_response(response, false).unwrap(), body, rng).await;
        });
    }
}

async fn exchange(socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, mut rng: Rng) {
    let mut builder = h2::client::Builder::new();
    builder
        .initial_window_size(rng.choice(WINDOWS).unwrap())
        .header_table_size(rng.choice(TABLE_SIZES).unwrap());
    let (client, connection) = builder
        .max_header_list_size(1 << 20)
        .handshake(socket)
        .await
        .unwrap();
    tokio::spawn(connection);
    let one = async |mut rng: Rng| {
        let mut request = Request::post("http://app.test/").body(()).unwrap();
        let headers = random_headers(&mut rng);
        *request.headers_mut() = headers.clone();
        let trailer = (HeaderName::from_static("x-sum"), rng.u32(..).into());
        let body = Body {
            data: noise(rng.choice([0, 20, 16_384, 70_000, 600_000]).unwrap()).into(),
            trailers: rng.bool().then(|| HeaderMap::from_iter([trailer])),
        };
        let (response, stream) = client
            .clone()
            .ready()
            .await
            .unwrap()
            .send_request(request, false)
            .unwrap();
        send(stream, body.clone(), rng).await;
        let (head, echoed) = response.await.unwrap().into_parts();
        for name in headers.keys() {
            assert_eq!(head.headers.get_all(name), headers.get_all(name));
        }
        assert!(receive(echoed).await == body);
    };
    soon("the exchanges", join_all((0..12).map(|_| one(rng.fork())))).await;
}

#[tokio::test]
async fn headers_bodies_and_trailers_survive_any_windows_and_table_sizes() {
    for seed in 0..10 {
        let app = Backend::accepting(move |tcp| echo_server(tcp, Rng::with_seed(!seed))).await;
        let app = app.h2c();
        let (proxy, rng) = (
            Proxy::start(route("/").to(&app)).await,
            Rng::with_seed(seed),
        );
        if seed % 2 == 0 {
            exchange(
                connect_tls(proxy.https, "app.test", &tls_client(&["h2"])).await,
                rng,
            )
            .await;
        } else {
            let tcp = TcpStream::connect(proxy.http).await.unwrap();
            tcp.set_nodelay(true).unwrap();
            exchange(tcp, rng).await;
        }
    }
}
