//! The real binary, through real sockets.

mod backend_tls;
mod check;
mod differential;
mod endurance;
mod external_names;
mod files;
mod forwarding;
mod harness;
mod headers;
mod http1;
mod keys;
mod knative;
mod layers;
mod limits;
mod load_balancers;
mod operating;
mod pools;
mod properties;
mod routing;
mod services;
mod tenants;
mod tls;
mod traffic_routes;
mod zones;
