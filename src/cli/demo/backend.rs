//! A fake pod, which describes each request that it gets.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use futures_util::FutureExt;
use http::{Request, Response, StatusCode};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::TcpListener;

/// This pod fails every request, so that the demo shows an ejected endpoint.
pub(super) const BROKEN: &str = "stock-3";

/// Returns the pods' ports on loopback.
pub(super) fn start(names: &[&'static str]) -> io::Result<Vec<u16>> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let mut ports = Vec::new();
    for name in names {
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        ports.push(listener.local_addr()?.port());
        runtime.spawn(serve(name, listener));
    }
    std::thread::Builder::new()
        .name("pods".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(ports)
}

async fn serve(name: &'static str, listener: TcpListener) {
    while let Ok((socket, _)) = listener.accept().await {
        let _ = socket.set_nodelay(true);
        let service = service_fn(move |request| respond(name, request).map(Ok::<_, Infallible>));
        tokio::spawn(async move {
            auto::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(socket), service)
                .await
        });
    }
}

async fn respond<B>(name: &str, request: Request<B>) -> Response<String> {
    let (path, mut response) = (
        request.uri().path(),
        Response::new(describe(name, &request)),
    );
    if name == BROKEN || path == "/search/error" {
        *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
    }
    let milliseconds = match path {
        "/search/slow" => fastrand::u64(40..200),
        "/search" | "/pay" => fastrand::u64(2..20),
        _ => return response,
    };
    tokio::time::sleep(Duration::from_millis(milliseconds)).await;
    response
}

fn describe<B>(name: &str, request: &Request<B>) -> String {
    let target = request
        .uri()
        .path_and_query()
        .map_or("", |target| target.as_str());
    let mut text = format!(
        "Hello from {name}, which got {} {target} over {:?}\n",
        request.method(),
        request.version()
    );
    for (name, value) in request
        .headers()
        .iter()
        .filter(|(name, _)| name.as_str().starts_with("x-"))
    {
        text += &format!("  {name}: {}\n", String::from_utf8_lossy(value.as_bytes()));
    }
    text
}
