//! Stands in for a pod, and describes each request that it gets.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;

use http::{Request, Response};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::TcpListener;

/// Returns its port on loopback.
pub(super) fn start(name: &'static str) -> io::Result<u16> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
    let port = listener.local_addr()?.port();
    std::thread::Builder::new()
        .name(name.into())
        .spawn(move || runtime.block_on(serve(name, listener)))?;
    Ok(port)
}

async fn serve(name: &'static str, listener: TcpListener) {
    while let Ok((socket, _)) = listener.accept().await {
        let _ = socket.set_nodelay(true);
        let service = service_fn(move |request| async move {
            Ok::<_, Infallible>(Response::new(describe(name, &request)))
        });
        tokio::spawn(async move {
            auto::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(socket), service)
                .await
        });
    }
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
