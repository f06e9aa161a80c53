//! What another controller's access control means for a route here.

use crate::api::foreign::Foreign;
use crate::api::{Annotation, Finding, Protection, Quoted};

const REASON: &str = "ForeignAccessControl";
/// The reason that is given if an annotation names an object which cannot be read.
pub const UNREADABLE_REFERENCE: &str = "ForeignObjectNotFound";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum ForeignPolicyMode {
    #[default]
    Refuse,
    /// Gunwale is replacing ingress-nginx, which ignores this access control too.
    Warn,
    HandledElsewhere,
}

impl ForeignPolicyMode {
    pub(crate) fn new(is_handled_elsewhere: bool, replaces_nginx: bool) -> Self {
        match (is_handled_elsewhere, replaces_nginx) {
            (true, _) => Self::HandledElsewhere,
            (false, true) => Self::Warn,
            (false, false) => Self::Refuse,
        }
    }

    /// The owner of a Service or a Gateway can also mark its access control as handled elsewhere.
    pub(crate) fn or_annotated(self, annotations: &[Annotation]) -> Self {
        match Annotation::is_handled_elsewhere(annotations) {
            true => Self::HandledElsewhere,
            false => self,
        }
    }

    /// `subject` is what asks for the protection. It is empty if that is the finding's field.
    pub(crate) fn on(self, subject: &str, protection: Protection) -> Finding {
        let cause = format!(
            "{subject} asks another controller for {}, which Gunwale does not enforce",
            protection.describe()
        );
        self.finding(REASON, cause.trim_start(), protection)
    }

    pub(crate) fn on_object(self, object: &Foreign, target: &str) -> Option<Finding> {
        let (protection, field) = object.control.as_ref()?;
        Some(self.on(
            &format!("{} ({}){target}", object.title, Quoted(field)),
            *protection,
        ))
    }

    /// Returns the finding for an object that has the same Traefik id as the selected object.
    pub(super) fn on_duplicate_id(self, object: &Foreign, selected: &Foreign) -> Option<Finding> {
        let cause = format!(
            "{} may control access and has the same name in Traefik as {}, which is taken to be meant",
            object.title, selected.title
        );
        let protection = object.control.as_ref().map(|(protection, _)| *protection);
        let protection = protection.or((!object.chain.is_empty()).then_some(Protection::Unknown))?;
        Some(self.warning(&cause, protection))
    }

    /// Returns the finding for another namespace's access control, which must not stop a route.
    pub(super) fn warning(self, cause: &str, protection: Protection) -> Finding {
        match self {
            Self::HandledElsewhere => self.finding(REASON, cause, protection),
            _ => Finding::warning(
                REASON,
                format!("{cause}; the route is served without that protection"),
            )
            .fix(advice(protection)),
        }
    }

    pub(super) fn on_unreadable(self, kind: &str, written: &str) -> Finding {
        let cause = format!(
            "the {kind} {} cannot be read, and it may control access",
            Quoted(written)
        );
        let mut finding = self.finding(UNREADABLE_REFERENCE, &cause, Protection::Unknown);
        if self != Self::HandledElsewhere {
            finding.fix = format!(
                "supply the {kind}, or let Gunwale list that kind, so that it can be judged; or, {}",
                finding.fix
            );
        }
        finding
    }

    fn finding(self, reason: &'static str, cause: &str, protection: Protection) -> Finding {
        let annotation = Annotation::HANDLED_ELSEWHERE;
        let finding = match self {
            Self::HandledElsewhere => {
                return Finding::note(
                    reason,
                    format!("{cause}; {annotation} says that it is handled"),
                );
            }
            _ if !protection.is_access_control() => Finding::warning(reason, cause),
            Self::Warn => Finding::warning(
                reason,
                format!("{cause}; ingress-nginx ignores it too, so the route is open"),
            ),
            Self::Refuse => {
                Finding::error(reason, format!("{cause}, so what it covers is not served"))
            }
        };
        finding.fix(advice(protection))
    }
}

pub(crate) fn advice(protection: Protection) -> String {
    format!(
        "{}. When the route is protected, in that way or another, annotate it with {}: \"true\"",
        protection.advice(),
        Annotation::HANDLED_ELSEWHERE
    )
}
