//! Gunwale's product is its binary. What is public here serves `main`, the tests and the
//! benchmarks, and may change in any release.

mod admin;
#[doc(hidden)]
pub mod api;
mod catch_panic;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod control;
mod http_client;
mod inject;
mod inspect;
#[doc(hidden)]
pub mod manifest;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod proxy;
mod redact;
#[doc(hidden)]
pub mod source;
#[doc(hidden)]
pub mod table;
#[doc(hidden)]
pub mod telemetry;
#[doc(hidden)]
pub mod translate;
#[doc(hidden)]
pub mod upstream;
mod webhook;
#[doc(hidden)]
pub mod wire;
mod writer;
