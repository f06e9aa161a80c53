//! Backends that have a thread of their own, so that a test can freeze them.

use std::sync::mpsc;

use http::Response;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use crate::harness::*;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Protocol {
    Http1,
    H2c,
    Tls(&'static str),
}

pub(crate) struct Pod {
    pub(crate) backend: Backend,
    runtime: Option<Runtime>,
}

impl Pod {
    /// Responds to `/echo` with an echo, and to all else with its name.
    pub(crate) async fn start(name: &'static str, protocol: Protocol) -> Self {
        let handler = move |request: http::Request<_>| async move {
            match request.uri().path() {
                "/echo" => echo(request).await,
                _ => Response::new(body(name)),
            }
        };
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        let backend = runtime.spawn(async move {
            match protocol {
                Protocol::Http1 => Backend::new(handler).await,
                Protocol::H2c => Backend::new(handler).await.h2c(),
                Protocol::Tls(alpn) => Backend::tls(&[alpn], handler).await,
            }
        });
        Self {
            backend: backend.await.unwrap(),
            runtime: Some(runtime),
        }
    }

    /// Blocks the pod's thread until the result is dropped. The kernel still accepts its connections
    /// and its data, as for a stopped process.
    pub(crate) async fn freeze(&self) -> mpsc::Sender<()> {
        let ((thaw, thawed), (freezing, frozen)) = (mpsc::channel(), oneshot::channel());
        self.runtime.as_ref().unwrap().spawn(async move {
            freezing.send(()).unwrap();
            let _ = thawed.recv();
        });
        frozen.await.unwrap();
        thaw
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}
