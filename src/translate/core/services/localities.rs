//! The locality of the proxy and of each endpoint, and the distance between them.

use std::collections::BTreeMap;

use crate::api::{Labelled, Topology};
use crate::model::{Distance, Name, Zone};
use crate::translate::{Locality, ZoneOptions};

const ZONE_LABELS: [&str; 2] = [
    "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/zone",
];
const REGION_LABELS: [&str; 2] = [
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/region",
];

impl ZoneOptions {
    pub fn labels(&self) -> Vec<Name> {
        let zone = labels(&self.zone_label, &ZONE_LABELS);
        let all = zone.chain(labels(&self.region_label, &REGION_LABELS));
        all.map(Name::from).collect()
    }
}

/// The labels are in order of precedence.
fn labels<'a>(named: &'a Option<Name>, usual: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let usual = usual.iter().copied().filter(|_| named.is_none());
    named.as_deref().into_iter().chain(usual)
}

pub(super) struct Localities {
    options: ZoneOptions,
    nodes: BTreeMap<Name, Locality>,
}

impl Localities {
    pub(super) fn new(options: ZoneOptions) -> Self {
        let nodes = BTreeMap::new();
        Self { options, nodes }
    }

    /// Returns whether the Node's locality changed.
    pub(super) fn set_node(&mut self, name: &Name, node: Option<&Labelled>) -> bool {
        let find = |named, usual| labels(named, usual).find_map(|key| node?.label(key).cloned());
        let locality = Locality {
            zone: find(&self.options.zone_label, &ZONE_LABELS),
            region: find(&self.options.region_label, &REGION_LABELS),
        };
        let old = match node {
            Some(_) => self.nodes.insert(name.clone(), locality.clone()),
            None => self.nodes.remove(name),
        };
        old.unwrap_or_default() != locality
    }

    pub(super) fn is_own_node(&self, name: &Name) -> bool {
        self.options.node.as_ref() == Some(name)
    }

    pub(super) fn own(&self) -> Locality {
        let (given, node) = (&self.options.own, self.of_node(self.options.node.as_ref()));
        Locality {
            zone: given.zone.clone().or(node.zone),
            region: given.region.clone().or(node.region),
        }
    }

    /// Returns the locality of each of a Service's endpoints.
    pub(super) fn locate(
        &self,
        endpoints: &[Option<&Topology>],
        prefers_same_node: bool,
    ) -> Vec<(Distance, Zone)> {
        let (own, own_node) = (self.own(), self.options.node.as_ref());
        // EndpointSlices take zones from the standard label, so their zones are useless with a
        // custom label.
        let is_usual = self.options.zone_label.is_none();
        let own_zone = own.zone.as_ref().filter(|_| is_usual);
        let zone_hints = hinted(endpoints, own_zone, |topology| &topology.for_zones);
        let node_hints = hinted(endpoints, own_node, |topology| &topology.for_nodes);

        let locate = |(index, topology): (usize, &Option<&Topology>)| {
            let node = topology.and_then(|topology| topology.node.as_ref());
            let locality = self.of_node(node);
            let listed = topology.and_then(|t| t.zone.clone().filter(|_| is_usual));
            let same_region = (own.region.as_ref().zip(locality.region)).map(|(a, b)| *a == b);
            let zone = match own.zone.as_ref().zip(listed.or(locality.zone)) {
                // Some clouds number the zones of each region from 1.
                _ if same_region == Some(false) => Zone::Other,
                Some((ours, theirs)) if *ours == theirs => Zone::Same,
                Some(_) => Zone::Other,
                None => Zone::Unknown,
            };
            let is_on_our_node = prefers_same_node && node.is_some() && node == own_node;
            let distance = if node_hints
                .as_ref()
                .map_or(is_on_our_node, |hints| hints[index])
            {
                Distance::Node
            } else if (zone_hints.as_ref()).map_or(zone == Zone::Same, |hints| hints[index]) {
                Distance::Zone
            } else if same_region == Some(true) || zone == Zone::Same {
                Distance::Region
            } else {
                Distance::Far
            };
            (distance, zone)
        };
        endpoints.iter().enumerate().map(locate).collect()
    }

    fn of_node(&self, name: Option<&Name>) -> Locality {
        let locality = name.and_then(|name| self.nodes.get(name));
        locality.cloned().unwrap_or_default()
    }
}

/// Returns which endpoints are hinted for this proxy. As in kube-proxy, hints count only if every
/// endpoint has a hint and some hints name this proxy. Anything else is an unfinished change.
fn hinted(
    endpoints: &[Option<&Topology>],
    ours: Option<&Name>,
    hints: impl Fn(&Topology) -> &[Name],
) -> Option<Vec<bool>> {
    let is_ours = |topology: &Option<&Topology>| {
        let hints = Some(hints((*topology)?)).filter(|hints| !hints.is_empty())?;
        Some(hints.contains(ours?))
    };
    let flags: Vec<_> = endpoints.iter().map(is_ours).collect::<Option<_>>()?;
    flags.contains(&true).then_some(flags)
}
