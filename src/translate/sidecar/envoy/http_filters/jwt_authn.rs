//! The rules and requirements of the `jwt_authn` filter. Each function that returns `None` has
//! refused a field.

use std::collections::BTreeMap;

use super::matchers::{self, Scope, every};
use super::{cors, jwt_provider};
use crate::api::Quoted;
use crate::model::{
    Filter, Name, Predicate, Shared, TokenExemption, TokenProvider, TokenRequirement, TokenRules,
};
use crate::translate::sidecar::envoy::BootstrapBuilder;
use crate::translate::sidecar::envoy::proto::Field;

const REQUIREMENTS: [&str; 6] = [
    "provider_name",
    "provider_and_audiences",
    "requires_any",
    "requires_all",
    "allow_missing",
    "allow_missing_or_failed",
];

pub(super) struct JwtAuthn {
    providers: BTreeMap<Name, Shared<TokenProvider>>,
    /// `None` stands for an empty requirement, which asks for no token.
    by_name: BTreeMap<Name, Option<Shared<TokenRequirement>>>,
    bypasses_preflights: bool,
    /// Backends trust the headers that hold claims, so a client's own values are removed on every
    /// route.
    pub(super) header_removals: Vec<Filter>,
}

impl BootstrapBuilder<'_> {
    /// Also returns the filters for a route that has no requirement of its own.
    pub(super) fn jwt_authn(
        &mut self,
        config: &Field<'_>,
        scope: &Scope,
    ) -> (JwtAuthn, Vec<Filter>) {
        config.skip(&["strip_failure_response"]);
        config.skip_with_warning(&["stat_prefix"]);
        let providers = config.get("providers").map_entries().into_iter();
        let providers: BTreeMap<_, Shared<TokenProvider>> = providers
            .map(|(name, field)| (name.into(), self.jwt_provider(&field).into()))
            .collect();
        let trusted = providers.values().flat_map(|provider| {
            let of_claims = provider.claim_headers.iter().map(|(_, name)| name);
            of_claims.chain(&provider.payload_header).cloned()
        });
        let mut filter = JwtAuthn {
            header_removals: trusted.map(Filter::clear_request_header).collect(),
            providers,
            by_name: BTreeMap::new(),
            bypasses_preflights: config.get("bypass_cors_preflight").is_true(),
        };
        for (name, field) in config.get("requirement_map").map_entries() {
            let requirement = filter.optional_requirement(&field).flatten();
            filter.by_name.insert(name.into(), requirement);
        }
        let rules = every(&config.get("rules"), |rule| {
            let requirement = match rule.one_of(&["requires", "requirement_name"]) {
                Some(("requires", field)) => filter.optional_requirement(&field),
                Some((_, name)) => filter.named_requirement(&name),
                None => Some(None),
            };
            matchers::route(&rule.required("match"), scope).zip(requirement)
        });
        let default = rules.map_or_else(|| vec![Filter::Deny], |rules| filter.filters(rules));
        (filter, default)
    }
}

impl JwtAuthn {
    /// `PerRouteConfig`.
    pub(super) fn on_route(&self, config: &Field<'_>) -> Option<Vec<Filter>> {
        let requirement = match config.required_one_of(&["disabled", "requirement_name"])? {
            ("disabled", flag) => flag.choice(&["true"]).map(|_| None)?,
            (_, name) => self.named_requirement(&name)?,
        };
        Some(self.filters(vec![(Predicate::ALWAYS, requirement)]))
    }

    fn filters(&self, mut rules: TokenRules) -> Vec<Filter> {
        let mut filters = self.header_removals.clone();
        if rules.iter().any(|(_, requirement)| requirement.is_some()) {
            if self.bypasses_preflights {
                rules.insert(0, (cors::is_preflight(), None));
            }
            filters.push(Filter::VerifyTokens(rules.into()));
        }
        filters
    }

    fn named_requirement(&self, field: &Field<'_>) -> Option<Option<Shared<TokenRequirement>>> {
        let name = field.text()?;
        (self.by_name.get(name).cloned())
            .or_else(|| field.refused(&format!("{} is not in requirement_map", Quoted(name))))
    }

    fn optional_requirement(&self, field: &Field<'_>) -> Option<Option<Shared<TokenRequirement>>> {
        match field.one_of(&REQUIREMENTS) {
            Some(_) => Some(Some(self.requirement(field)?.into())),
            None => Some(None),
        }
    }

    fn requirement(&self, field: &Field<'_>) -> Option<TokenRequirement> {
        let (kind, value) = field.required_one_of(&REQUIREMENTS)?;
        Some(match kind {
            "provider_name" => TokenRequirement::Provider(self.provider(&value)?),
            "provider_and_audiences" => {
                let audiences = jwt_provider::audiences(&value.get("audiences"));
                let provider = self.provider(&value.required("provider_name"))?;
                TokenRequirement::Provider(
                    TokenProvider {
                        audiences,
                        ..provider.unwrap_or_clone()
                    }
                    .into(),
                )
            }
            "requires_all" => TokenRequirement::All(every(&requirements(&value)?, |item| {
                self.requirement(item)
            })?),
            "requires_any" => self.any(&requirements(&value)?.items())?,
            _ => self.any(std::slice::from_ref(field))?,
        })
    }

    /// In such a list, `allow_missing` applies to the other items. Alone, it applies to every
    /// provider.
    fn any(&self, items: &[Field<'_>]) -> Option<TokenRequirement> {
        let (mut choices, mut exemption) = (Vec::new(), TokenExemption::Nothing);
        for item in items {
            match item.one_of(&REQUIREMENTS) {
                Some(("allow_missing", _)) => {
                    exemption = exemption.max(TokenExemption::MissingToken)
                }
                Some(("allow_missing_or_failed", _)) => {
                    exemption = TokenExemption::MissingOrInvalidToken
                }
                _ => choices.push(self.requirement(item)),
            }
        }
        if choices.is_empty() {
            let providers = self.providers.values().cloned();
            choices.extend(providers.map(|one| Some(TokenRequirement::Provider(one))));
        }
        Some(TokenRequirement::Any(
            Option::from_iter(choices)?,
            exemption,
        ))
    }

    fn provider(&self, field: &Field<'_>) -> Option<Shared<TokenProvider>> {
        let name = field.text()?;
        (self.providers.get(name).cloned())
            .or_else(|| field.refused(&format!("there is no provider {}", Quoted(name))))
    }
}

fn requirements<'a>(holder: &Field<'a>) -> Option<Field<'a>> {
    let list = holder.get("requirements");
    match list.items().is_empty() {
        true => list.refused("needs at least one item"),
        false => Some(list),
    }
}
