//! The last owners of hosts that nobody claims, as while an IngressClass is being replaced.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::model::{HostPattern, Name};

const GRACE_PERIOD: SignedDuration = SignedDuration::from_hours(24);
/// This leaves room in the record for the hosts that are claimed.
const MAX_VACANCIES: usize = 50_000;

/// The last owner, and the time since which the host has had no claim.
pub(super) type Vacancy = (Name, Timestamp);

#[derive(Default)]
pub(super) struct Vacancies {
    by_host: BTreeMap<HostPattern, Vacancy>,
    by_age: BTreeSet<(Timestamp, HostPattern)>,
}

impl Vacancies {
    pub(super) fn owner(&self, host: &HostPattern) -> Option<&Name> {
        self.by_host.get(host).map(|(owner, _)| owner)
    }

    /// Returns the previous vacancy.
    pub(super) fn set(&mut self, host: &HostPattern, new: Option<Vacancy>) -> Option<Vacancy> {
        let old = self.by_host.remove(host);
        if let Some((_, since)) = &old {
            self.by_age.remove(&(*since, host.clone()));
        }
        if let Some(new) = new {
            self.by_age.insert((new.1, host.clone()));
            self.by_host.insert(host.clone(), new);
        }
        old
    }

    /// Removes the oldest vacancy if its grace period is over or there are too many.
    pub(super) fn pop_expired(&mut self, now: Timestamp) -> Option<HostPattern> {
        let (since, host) = self.by_age.first()?.clone();
        if now.duration_since(since) < GRACE_PERIOD && self.by_age.len() <= MAX_VACANCIES {
            return None;
        }
        self.set(&host, None);
        Some(host)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_vacancy_is_evicted_at_the_limit() {
        let mut vacancies = Vacancies::default();
        let host = |index: usize| HostPattern::Exact(index.to_string().into());
        let time = |index: usize| Timestamp::from_millisecond(index as i64).unwrap();
        for index in 0..=MAX_VACANCIES {
            vacancies.set(&host(index), Some(("shop".into(), time(index))));
        }
        assert_eq!(vacancies.pop_expired(time(MAX_VACANCIES)), Some(host(0)));
        assert_eq!(vacancies.pop_expired(time(MAX_VACANCIES)), None);
    }
}
