use tokio::net::{TcpListener, TcpStream};

use super::*;

#[tokio::test]
async fn listeners_open_and_close_without_disturbing_the_others() {
    let (_backends, services) = named_backends(&["app"]).await;
    let rest = services + &http_route("app", "", &[&to("app")]);
    let (proxy, edge) = serve(rest.clone()).await;
    let mut steady = Client::http1(edge.at(18080)).await;
    proxy
        .apply(edge.with(&[HTTP, "{name: second, protocol: HTTP, port: 18081}"]) + &rest)
        .await;
    proxy
        .wait_for_log(&format!("listening on {}", edge.at(18081)))
        .await;
    let mut leaving = Client::http1(edge.at(18081)).await;
    assert_eq!(leaving.get("/").await.text(), "app");

    proxy.apply(edge.with(&[HTTP]) + &rest).await;
    eventually("its client to be sent away", async || leaving.is_closed()).await;
    eventually("the port to close", async || {
        TcpStream::connect(edge.at(18081)).await.is_err()
    })
    .await;
    assert_eq!(steady.get("/").await.text(), "app");
}

#[tokio::test]
async fn a_port_can_change_its_protocol() {
    let (_backends, services) = named_backends(&["app"]).await;
    let (proxy, edge) = serve(services.clone()).await;
    assert_eq!(edge.get("app.test", "/").await.status, 404);
    let route = object(
        "TCPRoute",
        "app",
        &format!("parentRefs: [name: edge], rules: [{}]", to("app")),
    );
    proxy
        .apply(edge.with(&[&HTTP.replace("HTTP", "TCP")]) + &services + &route)
        .await;
    eventually("bytes to be relayed", async || {
        let request = Request::get("/").body(body("")).unwrap();
        Client::http1(edge.at(18080))
            .await
            .send(request)
            .await
            .is_ok_and(|response| response.status() == 200)
    })
    .await;
}

#[tokio::test]
async fn gateways_share_a_port_at_addresses_of_their_own() {
    let (_backends, services) = named_backends(&["one", "two"]).await;
    let (edge, other) = (Gateway::new("edge"), Gateway::new("other"));
    let proxy = Proxy::start(
        [
            edge.with(&[HTTP]),
            other.with(&[HTTP]),
            Gateway("younger", edge.1).with(&[HTTP]),
            http_route("one", "", &[&to("one")]),
            http_route("two", "", &[&to("two")]).replace("edge", "other"),
            services,
        ]
        .concat(),
    )
    .await;
    assert_eq!(edge.get("app.test", "/").await.text(), "one");
    assert_eq!(other.get("app.test", "/").await.text(), "two");
    assert_eq!(proxy.get("/").await.status, 404);
    let listener = &proxy.status_of("Gateway", "younger").await["listeners"][0];
    assert_eq!(
        conditions(listener),
        "Accepted=PortUnavailable Programmed=Invalid ResolvedRefs"
    );
}

#[tokio::test]
async fn a_port_in_use_is_reported_and_taken_once_it_is_free() {
    let edge = Gateway::new("edge");
    let squatter = TcpListener::bind(edge.at(18080)).await.unwrap();
    let proxy = Proxy::start(edge.with(&[HTTP])).await;
    let status = async || conditions(&proxy.status_of("Gateway", "edge").await);
    assert_eq!(
        status().await,
        "Accepted=ListenersNotValid Programmed=Invalid ResolvedRefs"
    );
    drop(squatter);
    eventually("the port", async || {
        status().await == "Accepted Programmed ResolvedRefs"
    })
    .await;
    assert_eq!(edge.get("app.test", "/").await.status, 404);
}

#[tokio::test]
async fn a_listener_set_adds_listeners_but_displaces_none() {
    let (_backends, services) = named_backends(&["own", "added"]).await;
    let set = |name, listeners: &str| {
        object(
            "ListenerSet",
            name,
            &format!("parentRef: {{name: edge, namespace: default}}, listeners: [{listeners}]"),
        )
    };
    let added = "{name: added, protocol: HTTP, port: 18080, hostname: added.test}";
    let edge = Gateway::new("edge");
    let proxy = Proxy::start(
        [
            edge.with_spec(&[HTTP], "allowedListeners: {namespaces: {from: Same}}"),
            set("first", &format!("{added}, {HTTP}")),
            set("second", added),
            set(
                "other/stranger",
                "{name: a, protocol: HTTP, port: 18080, hostname: app.test}",
            ),
            http_route("own", "", &[&to("own")]),
            http_route("added", "", &[&to("added")])
                .replace("name: edge", "{kind: ListenerSet, name: first}"),
            services,
        ]
        .concat(),
    )
    .await;
    assert_eq!(edge.get("app.test", "/").await.text(), "own");
    assert_eq!(edge.get("added.test", "/").await.text(), "added");
    let of = async |name| conditions(&proxy.status_of("ListenerSet", name).await);
    assert_eq!(of("first").await, "Accepted Programmed");
    assert_eq!(
        of("second").await,
        "Accepted=ListenersNotValid Programmed=ListenersNotValid"
    );
    assert_eq!(
        of("stranger").await,
        "Accepted=NotAllowed Programmed=NotAllowed"
    );
    assert_eq!(
        proxy.status_of("Gateway", "edge").await["attachedListenerSets"],
        1
    );
}

#[tokio::test]
async fn a_listener_that_cannot_be_served_keeps_its_hostname() {
    let (_backends, services) = named_backends(&["app"]).await;
    let protected = "{name: guarded, protocol: HTTP, port: 18080, hostname: app.test, filters: {requests: [type: ExternalAuth]}}";
    let edge = Gateway::new("edge");
    let _proxy = Proxy::start(
        edge.with(&[HTTP, protected]) + &services + &http_route("app", "", &[&to("app")]),
    )
    .await;
    assert_eq!(edge.get("other.test", "/").await.status, 200);
    assert_eq!(edge.get("app.test", "/").await.status, 404);
}

#[tokio::test]
async fn another_namespaces_listener_cannot_take_a_granted_host_even_by_a_conflict() {
    let (edge, (_backends, services)) = (Gateway::new("edge"), named_backends(&["app"]).await);
    let named =
        |name, host| format!("{{name: {name}, protocol: HTTP, port: 18080, hostname: {host}}}");
    let listeners = [
        HTTP,
        &named("one", "twice.test"),
        &named("two", "twice.test"),
    ];
    let guest = format!(
        "parentRef: {{name: edge, namespace: default}}, listeners: [{}]",
        named("mine", "app.test")
    );
    let manifests = [
        edge.with_spec(&listeners, "allowedListeners: {namespaces: {from: All}}"),
        object("ListenerSet", "other/guest", &guest),
        http_route("app", "", &[&to("app")]),
        services,
    ];
    let proxy = Proxy::start_with(manifests.concat(), &["--grant-host=app.test=default"]).await;
    assert_eq!(edge.get("app.test", "/").await.text(), "app");
    assert!(
        conditions(&proxy.status_of("ListenerSet", "guest").await["listeners"][0])
            .contains("HostNotGranted")
    );
    assert_eq!(edge.get("twice.test", "/").await.status, 404);
}
