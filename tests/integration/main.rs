//! The real binary, through real sockets.

mod check;
mod differential;
mod files;
mod forwarding;
mod harness;
mod headers;
mod http1;
mod keys;
mod layers;
mod limits;
mod load_balancers;
mod operating;
mod pools;
mod routing;
mod tls;
