//! Sign-in through an OpenID provider.

mod browser;
mod callbacks;
mod flow;
mod hosts;
mod provider;
mod refresh;
mod sessions;
mod with_tokens;

use serde_json::json;

use super::*;
use browser::{Browser, FETCH, PAGE};
use provider::{CLIENT_SECRET, Provider};

const CALLBACK: &str = "/.gunwale/oidc/callback";
const LOGOUT: &str = "/.gunwale/oidc/logout";

/// `more` is further fields, each with a comma before it.
fn oidc(provider: &Provider, more: &str) -> String {
    let client = "clientID: shop, clientSecretName: oidc";
    let fields = format!("issuer: '{}', {client}{more}", provider.url);
    format!("authentication: {{oidc: {{{fields}}}}}")
}

/// The value ends in a line break, as it does in a Secret that was made from a file.
fn client_secret(name: &str, more: &str) -> String {
    secret_with(
        name,
        &format!("client-secret: \"{CLIENT_SECRET}\\n\"{more}"),
    )
}

fn on_ingress(name: &str) -> String {
    ON_APP.replace("name: app", &format!("name: {name}"))
}

struct Site {
    provider: Provider,
    backend: Backend,
}

impl Site {
    async fn new() -> Self {
        Self {
            provider: Provider::start().await,
            backend: Backend::echo().await,
        }
    }

    /// All of `app.test` under one policy. The arguments are further fields and further keys.
    fn manifests(&self, fields: &str, keys: &str) -> String {
        route("/").to(&self.backend).to_string()
            + &policy("own", ON_APP, &oidc(&self.provider, fields))
            + &client_secret("oidc", keys)
    }

    async fn replica(&self, fields: &str) -> Proxy {
        Proxy::start_with(self.manifests(fields, ""), &["--workers=2"]).await
    }

    async fn signed_in(&self, replicas: &[&Proxy]) -> Browser {
        let browser = Browser::new(&self.provider, replicas);
        assert_eq!(browser.open("/").await.status, 200);
        browser
    }
}

#[tokio::test]
async fn a_traffic_routes_sign_in_works_on_the_host_of_a_referring_rule() {
    use super::traffic_route_backends::{LATEST, ON_TRAFFIC_ROUTE, ingress, traffic_route};
    let site = Site::new().await;
    let manifests = [
        revision("v1", &site.backend) + &traffic_route(LATEST) + &ingress(),
        policy("own", ON_TRAFFIC_ROUTE, &oidc(&site.provider, "")) + &client_secret("oidc", ""),
    ];
    let proxy = Proxy::start(manifests.concat()).await;
    assert_eq!(proxy.get("/api").await.status, 401);
    let response = Browser::new(&site.provider, &[&proxy]).open("/api").await;
    assert_eq!(response.header("echo-uri"), "/api");
    assert!(response.saw("cookie").is_empty());
}

/// Text that does not compress well, as the IDs of groups do not.
fn groups(count: usize) -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(1);
    Vec::from_iter((0..count).map(|_| format!("{:036x}", rng.u128(..))))
}
