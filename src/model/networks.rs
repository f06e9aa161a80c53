//! A set of IP networks, with a lookup by binary search.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use super::Shared;

/// The networks are sorted, and do not overlap.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Networks(Shared<Vec<IpNet>>);

impl Networks {
    pub fn contains(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let after = self.0.partition_point(|network| network.addr() <= address);
        (self.0[..after].last()).is_some_and(|network| network.contains(&address))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_slice(&self) -> &[IpNet] {
        &self.0
    }
}

impl FromIterator<IpNet> for Networks {
    fn from_iter<I: IntoIterator<Item = IpNet>>(networks: I) -> Self {
        let mut networks: Vec<_> = networks.into_iter().map(|one| one.trunc()).collect();
        // Two networks overlap only if one contains the other, and the wider network sorts first.
        networks.sort_unstable_by_key(|network| (network.addr(), network.prefix_len()));
        networks.dedup_by(|later, earlier| earlier.contains(&*later));
        networks.shrink_to_fit();
        Self(networks.into())
    }
}

impl fmt::Debug for Networks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Networks({:?})", self.0)
    }
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, Ipv6Addr};

    use super::*;

    #[test]
    fn the_search_agrees_with_a_scan() {
        // Only the highest and the lowest bits vary, so that networks often overlap.
        let address = |rng: &mut fastrand::Rng| -> IpAddr {
            let (high, low) = (rng.u8(..), rng.u8(..4));
            match rng.bool() {
                true => Ipv4Addr::new(high, 255, 255, 255 - low).into(),
                false => Ipv6Addr::from(u128::from(high) << 120 | u128::from(low)).into(),
            }
        };
        for seed in 0..300 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let list = (0..rng.usize(..12)).map(|_| {
                let start = address(rng);
                let longest = IpNet::from(start).prefix_len();
                let length = [rng.u8(..8), longest - rng.u8(..3)][rng.usize(..2)];
                IpNet::new(start, length).unwrap()
            });
            let list: Vec<_> = list.collect();
            let networks = Networks::from_iter(list.clone());
            let edges = list.iter().flat_map(|one| [one.network(), one.broadcast()]);
            for client in edges.chain((0..100).map(|_| address(rng))) {
                let is_listed = list.iter().any(|network| network.contains(&client));
                assert_eq!(networks.contains(client), is_listed, "{client} in {list:?}");
            }
        }
    }
}
