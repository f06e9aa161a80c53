//! Finds the installs of Gunwale, and the settings that they publish.
//!
//! The leader writes its flags on its Lease, and an IngressClass names that Lease. A tenant can write
//! neither object.

use kube::api::ListParams;
use kube::core::Request;
use serde_json::Value;

use super::client::{CallError, ignoring, within_deadline};
use super::json::Json;
use super::rest::{path_in, read_page, send};
use super::{Cluster, NamespacedName};
use crate::api::Kind;
use crate::model::Name;

/// On the Lease: the flags that decide what is served, as a JSON list.
pub const SETTINGS_ANNOTATION: &str = "gunwale.dev/settings";
/// On an IngressClass: the install's Lease, as `NAMESPACE/NAME`.
const LEASE_ANNOTATION: &str = "gunwale.dev/lease";
const MAX_LISTED: u32 = 100;

pub struct Install {
    pub lease: NamespacedName,
    /// `None` if the account may not read the Lease, or if no leader has written the flags.
    pub flags: Option<Vec<String>>,
}

impl Cluster {
    /// An install without an IngressClass is found only in `namespace`. Returns `None` if the account
    /// may not look for installs.
    pub async fn installs(
        &self,
        namespace: Option<&Name>,
    ) -> Result<Option<Vec<Install>>, CallError> {
        let kind = Kind::IngressClass;
        let classes = self
            .list_json(path_in(kind.resource()[0], kind, None))
            .await?;
        let mut installs = Vec::<Install>::new();
        for class in classes.iter().flatten() {
            let lease = annotation(class, LEASE_ANNOTATION).and_then(|text| text.parse().ok());
            if let Some(lease) = lease.filter(|lease: &NamespacedName| {
                namespace.is_none_or(|wanted| *wanted == lease.namespace)
                    && installs.iter().all(|other| other.lease != *lease)
            }) {
                let request = Request::new(leases_in(&lease.namespace));
                let found = send(&self.client, request.get(&lease.name, &Default::default())).await;
                let flags = ignoring(&[403, 404], found)?.and_then(|Json(lease)| flags(&lease));
                installs.push(Install { lease, flags });
            }
        }
        let Some(namespace) = namespace.filter(|_| installs.is_empty()) else {
            return Ok(classes.map(|_| installs));
        };
        let install = |lease: &Value| {
            Some(Install {
                lease: NamespacedName::new(namespace, lease["metadata"]["name"].as_str()?).ok()?,
                flags: Some(flags(lease)?),
            })
        };
        let leases = self.list_json(leases_in(namespace)).await?;
        Ok(leases.map(|all| all.iter().filter_map(install).collect()))
    }

    async fn list_json(&self, path: String) -> Result<Option<Vec<Value>>, CallError> {
        let request = Request::new(path).list(&ListParams::default().limit(MAX_LISTED));
        let mut items = Vec::new();
        let page = read_page(&self.client, request, |Json(item)| items.push(item));
        let listed = ignoring(&[403], within_deadline(page).await)?;
        Ok(listed.map(|_| items))
    }
}

fn leases_in(namespace: &str) -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases")
}

fn annotation<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][name].as_str()
}

fn flags(lease: &Value) -> Option<Vec<String>> {
    serde_json::from_str(annotation(lease, SETTINGS_ANNOTATION)?).ok()
}
