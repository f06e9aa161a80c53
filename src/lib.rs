//! Gunwale's product is its binary. What is public here serves `main`, the tests and the
//! benchmarks, and may change in any release.
#![doc(hidden)]

mod admin;
pub mod api;
mod catch_panic;
pub mod cli;
pub mod control;
mod http_client;
mod inject;
mod inspect;
pub mod manifest;
pub mod model;
pub mod proxy;
mod redact;
pub mod source;
pub mod table;
pub mod telemetry;
pub mod translate;
pub mod upstream;
mod webhook;
pub mod wire;
mod writer;
