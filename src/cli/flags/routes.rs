//! The flags for TrafficRoutes, internal names and Knative.

use std::net::SocketAddr;

use super::sources::name;
use super::units::switch;
use crate::api::Kind;
use crate::control::Options;
use crate::model::Name;
use crate::source::cluster::{NamespacedName, Publish};
use crate::translate::{ClusterDomain, KnativeOptions};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "TrafficRoutes and Knative")]
pub(crate) struct RouteArgs {
    /// Whether to serve TrafficRoutes
    #[arg(long, value_name = "BOOL", default_value = "true", num_args = 0..=1, default_missing_value = "true", action = clap::ArgAction::Set, value_parser = switch)]
    traffic_routes: bool,

    /// Serve a TrafficRoute that has no domain at NAME.NAMESPACE under this domain
    #[arg(long, value_name = "DOMAIN", value_parser = domain)]
    route_domain: Option<Name>,

    #[command(flatten)]
    cluster_domain: ClusterDomainArg,

    /// Where to serve internal names, such as shop.default.svc.cluster.local [default: nowhere]
    #[arg(long, value_name = "ADDR")]
    internal: Option<SocketAddr>,

    /// The Service for the --internal listener. Each TrafficRoute's placeholder Service points to
    /// it
    #[arg(long, value_name = "NS/NAME", requires = "internal")]
    internal_service: Option<NamespacedName>,

    /// Act as a networking layer for Knative Serving. In a cluster, this needs --internal-service
    #[arg(long, value_parser = switch)]
    knative: bool,

    /// The class of Knative's Ingresses to serve
    #[arg(long, value_name = "NAME", default_value = "gunwale.ingress.networking.knative.dev", value_parser = name)]
    knative_class: Name,
}

#[derive(Debug, clap::Args)]
pub(crate) struct ClusterDomainArg {
    /// The suffix of Services' DNS names
    #[arg(long, value_name = "DOMAIN", default_value = "cluster.local", value_parser = domain)]
    cluster_domain: Name,
}

impl From<ClusterDomainArg> for ClusterDomain {
    fn from(arg: ClusterDomainArg) -> Self {
        Self(arg.cluster_domain)
    }
}

impl RouteArgs {
    pub(crate) fn apply(self, options: &mut Options) {
        options.internal = self.internal;
        let routing = &mut options.routing;
        routing.traffic_routes = self.traffic_routes;
        routing.route_domain = self.route_domain;
        routing.cluster_domain = self.cluster_domain.into();
        routing.internal_service = self
            .internal_service
            .map(|service| service.key(Kind::Service));
        let publish = options.writes.publish.as_ref();
        routing.knative = self.knative.then(|| KnativeOptions {
            class: self.knative_class,
            public_address: match publish {
                Some(Publish::Addresses(all)) => all.first().map(|address| address.as_str().into()),
                _ => None,
            },
            public_service: match publish {
                Some(Publish::Service(service)) => Some(service.clone().key(Kind::Service)),
                _ => None,
            },
        });
    }
}

fn domain(text: &str) -> Result<Name, String> {
    name(&text.trim().trim_matches('.').to_ascii_lowercase())
}
