//! Groups of flags that several subcommands share, and the parsers of their values.

pub(super) mod backends;
pub(super) mod budgets;
pub(super) mod edge;
pub(super) mod gateways;
pub(super) mod inbound;
pub(super) mod limits;
pub(super) mod nginx;
pub(super) mod peers;
pub(super) mod publish;
pub(super) mod rate_limits;
pub(super) mod requests;
pub(super) mod routes;
pub(super) mod sources;
pub(super) mod units;
