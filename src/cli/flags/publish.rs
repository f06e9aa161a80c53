//! The flags that say what to write to the cluster.

use std::time::Duration;

use super::units;
use crate::source::cluster::{
    MAX_EVENT_RENEWAL, NamespacedName, Publish, WriteOptions, parse_address, parse_name,
};

#[derive(Debug, clap::Args)]
pub(crate) struct PublishArgs {
    /// Put this IP address or host name in Ingress status (repeatable)
    #[arg(long, visible_alias = "publish-status-address", value_name = "ADDRESS", value_delimiter = ',', value_parser = parse_address)]
    publish_address: Vec<String>,

    /// Put this Service's addresses in Ingress status. For a NodePort or headless Service, use the
    /// addresses of the nodes of its ready pods
    #[arg(long, value_name = "NS/NAME", conflicts_with = "publish_address")]
    publish_service: Option<NamespacedName>,

    /// The Lease that elects the replica that writes status and Events [default: gunwale, or
    /// gunwale-CLASS with --ingress-class]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    lease: Option<String>,

    /// How often to renew the Event of a lasting problem. Keep it below the API server's
    /// --event-ttl [default: 15m]
    #[arg(long, value_name = "TIME", value_parser = event_renewal)]
    event_renewal: Option<Duration>,
}

fn event_renewal(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_secs(1)..=MAX_EVENT_RENEWAL;
    let time = units::duration(text).ok();
    time.filter(|time| allowed.contains(time))
        .ok_or("expected a time from 1s to 15m")
}

impl PublishArgs {
    pub(crate) fn into_options(self) -> WriteOptions {
        let publish = match self.publish_service {
            Some(service) => Some(Publish::Service(service)),
            None if self.publish_address.is_empty() => None,
            None => Some(Publish::Addresses(self.publish_address)),
        };
        WriteOptions {
            publish,
            lease: self.lease,
            event_renewal: self.event_renewal,
            ..WriteOptions::default()
        }
    }
}
