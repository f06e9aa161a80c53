//! AdmissionReview, `admission.k8s.io/v1`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

const API_VERSION: &str = "admission.k8s.io/v1";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review {
    api_version: String,
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Request {
    uid: String,
    pub(super) kind: Kind,
    pub(super) operation: String,
    pub(super) namespace: Option<String>,
    pub(super) sub_resource: Option<String>,
    #[serde(default)]
    pub(super) object: Value,
}

#[derive(Deserialize)]
pub(super) struct Kind {
    #[serde(default)]
    pub(super) group: String,
    pub(super) kind: String,
}

#[derive(Default)]
pub(super) struct Admitted {
    /// Operations of RFC 6902.
    pub(super) patch: Vec<Value>,
    pub(super) warnings: Vec<String>,
}

/// An error from `decide` is the reason for denying the request. An error from this function says
/// why `body` is not an AdmissionReview.
pub(super) fn handle(
    body: &[u8],
    decide: impl FnOnce(&Request) -> Result<Admitted, String>,
) -> Result<Value, String> {
    let review: Review = serde_json::from_slice(body)
        .map_err(|error| format!("this is not an AdmissionReview: {error}"))?;
    if review.api_version != API_VERSION {
        return Err(format!("apiVersion must be {API_VERSION}"));
    }
    let decision = decide(&review.request);
    let mut response = json!({"uid": review.request.uid, "allowed": decision.is_ok()});
    match decision {
        Ok(Admitted { patch, warnings }) => {
            if !patch.is_empty() {
                response["patchType"] = "JSONPatch".into();
                response["patch"] = BASE64_STANDARD
                    .encode(Value::from(patch).to_string())
                    .into();
            }
            if !warnings.is_empty() {
                response["warnings"] = warnings.into();
            }
        }
        Err(message) => response["status"] = json!({"code": 400, "message": message}),
    }
    Ok(json!({"apiVersion": API_VERSION, "kind": "AdmissionReview", "response": response}))
}
