//! Gunwale's product is its binary. What is public here serves `main`, the tests and the
//! benchmarks, and may change in any release.

#[doc(hidden)]
pub mod api;
#[doc(hidden)]
pub mod control;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod source;
#[doc(hidden)]
pub mod telemetry;
#[doc(hidden)]
pub mod translate;
