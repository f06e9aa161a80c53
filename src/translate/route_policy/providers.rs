//! Which identity providers must be fetched, and what their state means for each policy.
//!
//! A provider's state changes only findings. The proxy itself refuses requests while it has no
//! keys, so an outage makes no route be planned again.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::provider_url::{NamedProvider, Purpose};
use crate::api::{Finding, ObjectKey};
use crate::model::{Name, Provider, ProviderState};
use crate::translate::ProviderAccess;
use crate::translate::core::services::Services;

pub(super) const KEYS_UNAVAILABLE: &str = "KeysUnavailable";
const MAX_PROVIDERS_OF_NAMESPACE: usize = 32;

#[derive(Default)]
pub(in crate::translate) struct Providers {
    /// Without this, nothing is fetched, and no state is awaited.
    pub(in crate::translate) are_fetched: bool,
    namespaces: BTreeMap<Name, Namespace>,
    edited: BTreeSet<Name>,
    requests: BTreeMap<Provider, Option<ProviderAccess>>,
    /// The policies whose findings may have changed.
    to_report: BTreeSet<ObjectKey>,
}

#[derive(Default)]
struct Namespace {
    users: BTreeMap<ObjectKey, PolicyProviders>,
    /// The state is `None` until the first fetch has ended.
    fetched: BTreeMap<Provider, (ProviderAccess, Option<ProviderState>)>,
}

#[derive(Default)]
struct PolicyProviders {
    created: Timestamp,
    named: Vec<NamedProvider>,
    /// The providers of the last version that could be enforced. Their keys outlast a faulty edit.
    last_enforced: Vec<NamedProvider>,
}

impl Providers {
    pub(super) fn set(
        &mut self,
        policy: &ObjectKey,
        created: Timestamp,
        named: Vec<NamedProvider>,
        is_enforceable: bool,
    ) {
        let mut user = self.remove(policy).unwrap_or_default();
        if is_enforceable {
            user.last_enforced.clone_from(&named);
        }
        (user.created, user.named) = (created, named);
        if !user.named.is_empty() || !user.last_enforced.is_empty() {
            let namespace = self.namespaces.entry(policy.namespace.clone()).or_default();
            namespace.users.insert(policy.clone(), user);
            self.edited.insert(policy.namespace.clone());
        }
    }

    pub(super) fn forget(&mut self, policy: &ObjectKey) {
        self.remove(policy);
    }

    fn remove(&mut self, policy: &ObjectKey) -> Option<PolicyProviders> {
        let namespace = self.namespaces.get_mut(&policy.namespace)?;
        let user = namespace.users.remove(policy)?;
        self.edited.insert(policy.namespace.clone());
        Some(user)
    }

    /// Call this after the policies are compiled. Returns the policies to report on again.
    pub(super) fn update(&mut self, services: &mut Services) -> BTreeSet<ObjectKey> {
        for name in std::mem::take(&mut self.edited) {
            let mut namespace = self.namespaces.remove(&name).unwrap_or_default();
            let mut old = std::mem::take(&mut namespace.fetched);
            let mut changed = BTreeSet::new();
            for (provider, access) in namespace.admitted() {
                access.service.iter().for_each(|port| services.hold(port));
                let (old_access, state) = old.remove(&provider).unzip();
                let old_service = old_access.iter().flat_map(|old| &old.service);
                old_service.for_each(|port| services.release(port));
                if old_access.as_ref() != Some(&access) {
                    self.requests.insert(provider.clone(), Some(access.clone()));
                    changed.insert(provider.clone());
                }
                (namespace.fetched).insert(provider, (access, state.flatten()));
            }
            for (provider, (access, _)) in old {
                (access.service.iter()).for_each(|port| services.release(port));
                self.requests.insert(provider.clone(), None);
                changed.insert(provider);
            }
            (self.to_report).extend(namespace.users_of(|provider| changed.contains(provider)));
            if !namespace.users.is_empty() {
                self.namespaces.insert(name, namespace);
            }
        }
        std::mem::take(&mut self.to_report)
    }

    pub(in crate::translate) fn take_requests(
        &mut self,
    ) -> BTreeMap<Provider, Option<ProviderAccess>> {
        std::mem::take(&mut self.requests)
    }

    pub(in crate::translate) fn set_state(&mut self, provider: &Provider, state: ProviderState) {
        if let Some(namespace) = self.namespaces.get_mut(&provider.tenant)
            && let Some((_, known)) = namespace.fetched.get_mut(provider)
        {
            *known = Some(state);
            (self.to_report).extend(namespace.users_of(|other| other == provider));
        }
    }

    pub(in crate::translate) fn is_awaiting(&self) -> bool {
        let mut all = (self.namespaces.values()).flat_map(|one| one.fetched.values());
        self.are_fetched && all.any(|(_, state)| state.is_none())
    }

    /// Also returns whether a first fetch has yet to end.
    pub(super) fn findings(&self, policy: &ObjectKey) -> (Vec<Finding>, bool) {
        let (mut findings, mut is_pending) = (Vec::new(), false);
        let Some(namespace) = self.namespaces.get(&policy.namespace) else {
            return (findings, is_pending);
        };
        let user = namespace.users.get(policy);
        for named in user.iter().flat_map(|user| &user.named) {
            let finding = match namespace.fetched.get(&named.provider) {
                None => Some(too_many(&policy.namespace)),
                Some((_, Some(state))) => finding(state, named.purpose),
                Some((_, None)) => {
                    is_pending = self.are_fetched;
                    None
                }
            };
            findings.extend(finding.map(|finding| named.place.locate(finding)));
        }
        (findings, is_pending)
    }
}

impl Namespace {
    /// The oldest policies come first, so every replica admits the same providers.
    fn admitted(&self) -> BTreeMap<Provider, ProviderAccess> {
        let mut users = Vec::from_iter(self.users.values());
        users.sort_by_key(|user| user.created);
        let named = users.iter().flat_map(|user| &user.named);
        let mut admitted = BTreeMap::new();
        for one in named.chain(users.iter().flat_map(|user| &user.last_enforced)) {
            if admitted.len() < MAX_PROVIDERS_OF_NAMESPACE && !admitted.contains_key(&one.provider)
            {
                admitted.insert(one.provider.clone(), one.access.clone());
            }
        }
        admitted
    }

    fn users_of(&self, is_it: impl Fn(&Provider) -> bool) -> impl Iterator<Item = ObjectKey> {
        (self.users.iter())
            .filter(move |(_, user)| user.named.iter().any(|one| is_it(&one.provider)))
            .map(|(key, _)| key.clone())
    }
}

fn too_many(namespace: &str) -> Finding {
    let message = format!(
        "the policies in {namespace} name more than {MAX_PROVIDERS_OF_NAMESPACE} identity providers, so this one is not fetched"
    );
    Finding::error("TooManyProviders", message).fix("name fewer, or put keys in Secrets")
}

fn finding(state: &ProviderState, purpose: Purpose) -> Option<Finding> {
    let fix = "check the URL, the provider and its CA";
    Some(match &state.failure {
        Some(cause) if !state.has_keys => {
            Finding::error(KEYS_UNAVAILABLE, cause.to_string()).fix(fix)
        }
        _ if purpose == Purpose::SignIn && !state.offers_sign_in => {
            let message =
                "the discovery document lacks a valid authorization_endpoint or token_endpoint";
            Finding::error("SignInUnavailable", message)
                .fix("name an OpenID Connect provider; under an https issuer, both must be https")
        }
        Some(cause) => {
            let message = format!("{cause}, so the last good keys are used");
            Finding::warning("StaleKeys", message).fix(fix)
        }
        None => return None,
    })
}
