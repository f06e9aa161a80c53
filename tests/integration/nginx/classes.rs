//! Which Ingresses `--compat ingress-nginx` takes.

use super::*;

fn class(name: &str, controller: &str, is_default: bool) -> String {
    let annotations =
        json!({"ingressclass.kubernetes.io/is-default-class": is_default.to_string()});
    let object = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "IngressClass",
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"controller": controller},
    });
    format!("---\n{object}\n")
}

fn ingress(host: &str, field: Option<&str>, annotation: Option<&str>) -> Ingress {
    let mut ingress = at("/", &[]).host(host);
    ingress.0["spec"]["ingressClassName"] = json!(field);
    if let Some(class) = annotation {
        ingress.0["metadata"]["annotations"]["kubernetes.io/ingress.class"] = class.into();
    }
    ingress
}

#[tokio::test]
async fn the_annotation_must_equal_the_flag_and_no_class_is_the_default() {
    let objects = joined(&[
        &class("nginx", "k8s.io/ingress-nginx", true),
        &class("internal", "k8s.io/ingress-nginx", false),
        &class("other", "example.com/other", false),
        &ingress("annotated.test", None, Some("nginx")),
        &ingress("internal.test", None, Some("internal")),
        &ingress("empty.test", None, Some("")),
        &ingress("classless.test", None, None),
        &ingress("field.test", Some("internal"), Some("other")),
        &ingress("foreign.test", Some("other"), Some("nginx")),
    ]);
    let hosts = [
        "annotated",
        "internal",
        "empty",
        "classless",
        "field",
        "foreign",
    ];
    for (flag, served) in [
        (None, &["annotated", "field"][..]),
        (Some("--ingress-class=nginx"), &["annotated", "field"]),
        (Some("--ingress-class=internal"), &["internal", "field"]),
        (Some("--ingress-class=other"), &["field"]),
        (
            Some("--watch-ingress-without-class"),
            &["annotated", "classless", "field"],
        ),
    ] {
        let flags = Vec::from_iter(["--compat=ingress-nginx"].into_iter().chain(flag));
        let edge = Edge::start(&[&objects], &flags).await;
        for host in hosts {
            let status = edge.status("/", &[&format!("host: {host}.test")]).await;
            assert_eq!(status == 200, served.contains(&host), "{host} {flag:?}");
        }
    }
}

#[tokio::test]
async fn a_default_class_of_gunwales_own_still_takes_classless_ingresses() {
    let edge = Edge::start(
        &[
            &class("gunwale", "gunwale.dev/ingress", true),
            &ingress("app.test", None, None),
        ],
        &["--compat=ingress-nginx", "--ingress-class=nginx,gunwale"],
    )
    .await;
    assert_eq!(edge.status("/", &[]).await, 200);
}
