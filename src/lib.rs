//! Gunwale's product is its binary. What is public here serves `main`, the tests and the
//! benchmarks, and may change in any release.

mod admin;
#[doc(hidden)]
pub mod api;
#[doc(hidden)]
pub mod cli;
mod contain;
#[doc(hidden)]
pub mod control;
mod discretion;
mod inject;
mod inspect;
#[doc(hidden)]
pub mod model;
mod outcall;
#[doc(hidden)]
pub mod proxy;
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
