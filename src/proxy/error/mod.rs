//! Why a request fails, and why the proxy cannot start.

pub(crate) mod failure;
pub(crate) mod start;
