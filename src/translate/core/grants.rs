//! Hosts that the operator has given to namespaces. A grant outranks age and ownership,
//! in every API.

use std::collections::{BTreeMap, BTreeSet};

use super::host_name::read_host;
use crate::api::Finding;
use crate::model::{HostPattern, Name, WildcardDepth};

#[derive(Clone, Debug, Default)]
pub struct Grants(BTreeMap<HostPattern, BTreeSet<Name>>);

impl Grants {
    /// Parses a host as an Ingress would write it, or `*` for all hosts.
    pub fn read_host(text: &str) -> Result<HostPattern, String> {
        match text {
            "*" => Ok(HostPattern::Any),
            _ => read_host(text).map_err(|finding| finding.to_string()),
        }
    }

    /// The namespaces of the most specific grant that covers a host.
    pub(crate) fn grantees(&self, host: &HostPattern) -> Option<&BTreeSet<Name>> {
        if self.0.is_empty() {
            return None;
        }
        host.with_wildcards()
            .find_map(|pattern| self.0.get(&pattern))
    }

    /// Whether a namespace may have rules and certificates for a host.
    pub(crate) fn check(
        &self,
        namespace: &Name,
        host: &HostPattern,
        depth: WildcardDepth,
    ) -> Result<(), Finding> {
        let is_foreign = |(_, owners): &(_, &BTreeSet<Name>)| !owners.contains(namespace);
        let covering = host.with_wildcards().find_map(|h| self.0.get_key_value(&h));
        let message = match covering {
            Some(grant) if is_foreign(&grant) => {
                format!("host {host} is granted to other namespaces, as {}", grant.0)
            }
            None if !matches!(host, HostPattern::Exact(_)) => {
                // A wildcard would get a granted host's requests whenever the owner has no rule for
                // them.
                let mut others = self.0.iter().filter(is_foreign);
                match others.find(|(granted, _)| overlaps(host, depth, granted)) {
                    Some((granted, _)) => format!(
                        "host {host} takes in {granted}, which is granted to other namespaces"
                    ),
                    None => return Ok(()),
                }
            }
            _ => return Ok(()),
        };
        let mut fix = format!("ask the operator for --grant-host '{host}={namespace}'");
        if !matches!(host, HostPattern::Exact(_)) {
            fix = format!("name exact hosts, or {fix}, which takes all under it from others");
        }
        Err(Finding::error("HostNotGranted", message).fix(fix))
    }
}

impl FromIterator<(HostPattern, Name)> for Grants {
    fn from_iter<T: IntoIterator<Item = (HostPattern, Name)>>(grants: T) -> Self {
        let mut all = BTreeMap::<_, BTreeSet<_>>::new();
        for (host, namespace) in grants {
            all.entry(host).or_default().insert(namespace);
        }
        Self(all)
    }
}

fn overlaps(host: &HostPattern, depth: WildcardDepth, granted: &HostPattern) -> bool {
    let mut wider = granted.with_wildcards().skip(1);
    match (host, depth, granted) {
        (HostPattern::Any, ..) | (_, WildcardDepth::AnyLabels, _) => wider.any(|h| h == *host),
        (_, _, HostPattern::Exact(_)) => wider.next().as_ref() == Some(host),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_grant_wins_and_wildcards_cannot_overlap_a_grant() {
        let host = |text| Grants::read_host(text).unwrap();
        let grants: Grants = [
            ("shop.example.com", "shop"),
            ("*.team.test", "team"),
            ("*.team.test", "ops"),
            ("guest.team.test", "guest"),
        ]
        .map(|(pattern, namespace)| (host(pattern), namespace.into()))
        .into_iter()
        .collect();
        for (namespace, claim, is_allowed) in [
            ("shop", "shop.example.com", true),
            ("other", "SHOP.example.com.", false),
            ("other", "blog.example.com", true),
            ("other", "*.example.com", false),
            ("shop", "*.example.com", true),
            ("other", "*.com", true),
            ("other", "*", false),
            ("ops", "a.b.team.test", true),
            ("other", "*.b.team.test", false),
            ("other", "team.test", true),
            ("team", "*.team.test", true),
            ("team", "guest.team.test", false),
        ] {
            let result = grants.check(&namespace.into(), &host(claim), WildcardDepth::OneLabel);
            assert_eq!(result.is_ok(), is_allowed, "{namespace} claims {claim}");
        }
        let deep = grants.check(&"other".into(), &host("*.com"), WildcardDepth::AnyLabels);
        assert!(deep.is_err());
    }
}
