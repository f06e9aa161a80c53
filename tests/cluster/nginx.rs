//! Standing in for ingress-nginx. No IngressClass `nginx` exists, as after its uninstallation.

use base64::prelude::*;
use http::Request;
use serde_json::{Value, json};

use crate::harness::*;

const ONE_REPLICA: &str = "ingressNginx.enabled=true,replicaCount=1,drainDelaySeconds=0";

#[tokio::test]
async fn a_solver_is_reachable_beside_a_redirect_and_a_password() {
    let (ns, host) = (Namespace::new(), "acme.test");
    assert!(!run(kubectl("get ingressclasses -o name")).contains("/nginx\n"));
    ns.deploy_backend(1);
    let certificate = Certificate::new(host);
    ns.apply_secret("tls", &certificate);
    let set_password = |password: &str| {
        ns.apply(json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "users"},
            "stringData": {"auth": format!("ann:{{PLAIN}}{password}\n")},
        }));
    };
    set_password("first");
    let access_control = json!({"auth-type": "basic", "auth-secret": "users"});
    let mut web = ingress(&ns, "web", host, access_control);
    web["spec"]["tls"] = json!([{"hosts": [host], "secretName": "tls"}]);
    ns.apply(web);
    let challenge = |token: &str| format!("/.well-known/acme-challenge/{token}");
    let solvers = [("old", "ImplementationSpecific"), ("new", "Exact")];
    for (token, path_type) in solvers {
        let everyone = json!({"whitelist-source-range": "0.0.0.0/0,::/0"});
        let mut solver = ingress(&ns, &format!("cm-acme-http-solver-{token}"), host, everyone);
        let path = first_path(&mut solver);
        (path["path"], path["pathType"]) = (challenge(token).into(), path_type.into());
        ns.apply(solver);
    }
    let patches = writes("ingresses", "status");
    let pod = &ns.install(ONE_REPLICA)[0];

    for (token, _) in solvers {
        let path = challenge(token);
        until("the solver", json!(path), async || {
            get(pod.http, host, &path).await.unwrap().seen["path"].take()
        })
        .await;
    }
    let redirect = get(pod.http, host, "/cart?a=1").await.unwrap();
    assert_eq!(redirect.status, 308);
    assert_eq!(redirect.headers["location"], "https://acme.test/cart?a=1");
    // No solver has this token, so the password must still stand before the application.
    let unsolved = get(pod.http, host, &challenge("other")).await.unwrap();
    assert_eq!(unsolved.seen, Value::Null, "{unsolved:?}");

    let status_with = async |password: Option<&str>| {
        let stream = certificate.connect(pod.https, "http/1.1").await.unwrap();
        let mut request = Request::get("/").header("host", host);
        if let Some(password) = password {
            let credentials = BASE64_STANDARD.encode(format!("ann:{password}"));
            request = request.header("authorization", format!("Basic {credentials}"));
        }
        let mut client = Client::over(stream).await.unwrap();
        client.send(request, "").await.unwrap().status
    };
    assert_eq!(status_with(None).await, 401);
    assert_eq!(status_with(Some("second")).await, 401);
    assert_eq!(status_with(Some("first")).await, 200);
    set_password("second");
    until("the new password", 200, async || {
        status_with(Some("second")).await
    })
    .await;
    assert_eq!(status_with(Some("first")).await, 401);

    // An Event shows that a leader has been writing for a while.
    let mut broken = ingress(&ns, "broken", "broken.test", json!({}));
    first_path(&mut broken)["backend"]["service"]["name"] = "absent".into();
    ns.apply(broken);
    until_event(&ns, "broken", "ServiceNotFound").await;
    assert_eq!(writes("ingresses", "status"), patches);
    assert_eq!(ns.addresses("web"), Value::Null);
    assert!(!ns.can_i("patch ingresses --subresource status -A"));
    let log = ns.kubectl(&format!("logs {}", pod.name));
    assert!(log.contains(r#""GET /cart?a=1 HTTP/1.1" 308"#), "{log}");
    assert!(!log.contains("forbidden"), "{log}");

    ns.install(&format!("{ONE_REPLICA},ingressNginx.updateStatus=true"));
    until("status", true, async || ns.addresses("web").is_array()).await;
}

#[tokio::test]
async fn signing_in_leads_back_to_the_page() {
    let (ns, host) = (Namespace::new(), "sign-in.test");
    ns.deploy_backend(1);
    let certificate = Certificate::new(host);
    ns.apply_secret("tls", &certificate);
    let access_control = json!({
        "auth-url": format!("http://app.{}.svc.cluster.local/oauth2/auth", ns.name),
        "auth-signin": "https://$host/oauth2/start?rd=$escaped_request_uri",
        "auth-response-headers": "X-Auth-Request-User, X-Auth-Request-Email",
    });
    let mut web = ingress(&ns, "web", host, access_control);
    web["spec"]["tls"] = json!([{"hosts": [host], "secretName": "tls"}]);
    ns.apply(web);
    let mut oauth2 = ingress(&ns, "oauth2", host, json!({}));
    first_path(&mut oauth2)["path"] = "/oauth2".into();
    ns.apply(oauth2);
    // The replica's own HTTP port, so that nothing else could be reached even if it were dialled.
    let access_control = json!({"auth-url": "http://127.0.0.1:8080/healthz"});
    ns.apply(ingress(&ns, "loopback", "loopback.test", access_control));
    let pod = &install_with_ca(&ns, &certificate);

    let visit = async |target: &str, headers: &[(&str, &str)]| {
        let stream = certificate.connect(pod.https, "http/1.1").await.unwrap();
        let mut request = Request::get(target).header("host", host);
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        let mut client = Client::over(stream).await.unwrap();
        client.send(request, "").await.unwrap()
    };
    let page = "/orders?id=7&sort=new";
    until("the auth server", 302, async || {
        visit(page, &[]).await.status
    })
    .await;
    let (user, email) = ("x-auth-request-user", "x-auth-request-email");
    let claims = [(user, "root"), (email, "root@sign-in.test")];
    let sent_away = visit(page, &claims).await;
    assert_eq!(sent_away.status, 302);
    let start = sent_away.headers["location"].to_str().unwrap();
    let start = start.strip_prefix("https://sign-in.test").unwrap();
    assert_eq!(start, "/oauth2/start?rd=%2Forders%3Fid%3D7%26sort%3Dnew");

    let sent_back = visit(start, &[]).await;
    assert_eq!(sent_back.status, 302);
    assert_eq!(sent_back.headers["location"], page);
    let cookie = sent_back.headers["set-cookie"].to_str().unwrap();
    let cookie = ("cookie", cookie.split(';').next().unwrap());
    for headers in [&[cookie][..], &[cookie, claims[0], claims[1]]] {
        let response = visit(page, headers).await;
        assert_eq!(response.status, 200);
        assert_eq!(response.seen["path"], "/orders");
        assert_eq!(response.seen["headers"][user], "ann");
        assert_eq!(response.seen["headers"][email], Value::Null);
    }

    until_event(&ns, "loopback", "ForbiddenAddress").await;
    let refused = get(pod.http, "loopback.test", "/").await.unwrap();
    assert_eq!(refused.status, 503);
}

/// The replica cannot start unless it can read `authCA`.
fn install_with_ca(ns: &Namespace, ca: &Certificate) -> Pod {
    let pem = ca.root_pem();
    ns.install(&format!("{ONE_REPLICA},authCA={pem}")).remove(0)
}

#[tokio::test]
async fn the_controllers_config_map_and_service_are_shared_from_an_unwatched_namespace() {
    let (ns, theirs, host) = (Namespace::new(), Namespace::new(), "config.test");
    ns.deploy_backend(1);
    ns.apply(ingress(&ns, "web", host, json!({})));
    let configure = |data: Value| theirs.apply(config_map(data));
    configure(json!({"proxy-body-size": "4"}));
    theirs.apply(json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "balancer"},
        "spec": {"ports": [{"port": 80, "targetPort": "http"}]},
    }));
    let pods = ns.install(&format!(
        "{ONE_REPLICA},watchNamespaces={{{0}}},ingressNginx.tcp.700={0}/app:80,\
         ingressNginx.configMap={1}/settings,ingressNginx.updateStatus=true,\
         publishService={1}/balancer",
        ns.name, theirs.name
    ));
    let old = &pods[0];
    until_status(&pods, host, 200).await;
    let upload = async || {
        let mut client = Client::connect(old.http).await.unwrap();
        let request = Request::post("/").header("host", host);
        client.send(request, "ten bytes.").await.unwrap().status
    };
    assert_eq!(upload().await, 413);
    let balancer = theirs.get("service balancer")["spec"]["clusterIP"].take();
    until("status", json!([{"ip": balancer}]), async || {
        ns.addresses("web")
    })
    .await;

    // Below 1024, and the pod is not root.
    let stream = ns.reach(&ns.get(&format!("pod {}", old.name)), 700);
    let response = get(stream, "any.test", "/raw").await.unwrap();
    assert_eq!(response.seen["headers"], json!({"host": "any.test"}));

    configure(json!({"proxy-body-size": "1k"}));
    until("the larger limit", 200, upload).await;
    let log = |pod: &Pod| ns.kubectl(&format!("logs {}", pod.name));
    assert!(!log(old).contains("forbidden"), "{}", log(old));

    configure(json!({"proxy-body-size": "4", "enable-modsecurity": "true"}));
    let complains = |pod: &Pod| log(pod).contains("enable-modsecurity");
    until("the old replica's complaint", true, async || complains(old)).await;
    ns.kubectl(&format!("scale deployment {} --replicas 2", ns.name));
    until("the new replica", "Running Running", async || {
        ns.kubectl(
            "get pods -l app.kubernetes.io/name=gunwale -o jsonpath={.items[*].status.phase}",
        )
    })
    .await;
    let new = &(ns.pods().into_iter().find(|pod| pod.name != old.name)).unwrap();
    until("the new replica's complaint", true, async || complains(new)).await;
    let readiness = async |pod: &Pod| get(pod.admin, "admin", "/readyz").await.unwrap().status;
    assert_eq!(readiness(new).await, 503);
    assert_eq!(readiness(old).await, 200);
    assert_eq!(upload().await, 200);

    configure(json!({"proxy-body-size": "4"}));
    until("readiness", 200, async || readiness(new).await).await;
    until("the smaller limit", 413, upload).await;
}

#[test]
fn check_finds_the_controller_and_checks_its_flags_and_keys() {
    let ns = Namespace::new();
    ns.apply(config_map(json!({"enable-modsecurity": "true"})));
    let arguments = [
        "/nginx-ingress-controller",
        "--configmap=$(POD_NAMESPACE)/settings",
        "--ingress-class=nginx",
        "--watch-namespace-selector=team=shop",
    ];
    let labels = json!({"app": "controller"});
    ns.apply(json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "controller"},
        "spec": {
            "replicas": 0, "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "controller", "image": "none", "args": arguments}]},
            },
        },
    }));
    for scope in ["", &format!("--watch-namespace {}", ns.name)] {
        let mut check = gunwale(&format!(
            "check --compat ingress-nginx --output json {scope}"
        ));
        let output = check.output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        for (kind, setting) in [
            ("Deployment", "--watch-namespace-selector"),
            ("ConfigMap", "enable-modsecurity"),
        ] {
            let mut objects = report["objects"].as_array().unwrap().iter();
            let object = objects.find(|o| o["kind"] == kind && o["namespace"] == *ns.name);
            let object = object.unwrap_or_else(|| panic!("no {kind} in {report:#}"));
            assert_eq!(object["verdict"], "refused", "{object:#}");
            assert!(object.to_string().contains(setting), "{object:#}");
        }
        assert!(!report.to_string().contains("NOT supplied"), "{report:#}");
    }
}

#[tokio::test]
async fn the_webhook_rejects_what_would_be_refused() {
    let (ns, unwatched) = (Namespace::new(), Namespace::new());
    let name = &ns.name;
    let certificate = Certificate::new_ca()(&format!("{name}-webhook.{name}.svc"));
    ns.apply_secret("webhook", &certificate);
    let ca = BASE64_STANDARD.encode(certificate.root_pem());
    ns.install(&format!(
        "{ONE_REPLICA},watchNamespaces={{{name}}},webhook.validate=true,webhook.replicaCount=1,\
         webhook.secretName=webhook,webhook.caBundle={ca}"
    ));
    ns.await_rollout(&format!("{name}-webhook"));
    // Returns the error message if the Ingress is rejected.
    let try_in = |ns: &Namespace, ingress: &Value| {
        let file = tempfile::NamedTempFile::new().unwrap();
        serde_json::to_writer(&file, ingress).unwrap();
        let mut apply = kubectl(&format!("apply -n {} --dry-run=server -f", ns.name));
        let output = apply.arg(file.path()).output().unwrap();
        (!output.status.success()).then(|| String::from_utf8(output.stderr).unwrap())
    };
    let until_rejected = async |ingress: &Value, cause: &str| {
        until(cause, Ok(()), async || match try_in(&ns, ingress) {
            Some(text) if text.contains("denied") && text.contains(cause) => Ok(()),
            other => Err(other),
        })
        .await;
    };
    let waf = json!({"enable-modsecurity": "true"});
    let mut protected = ingress(&ns, "web", "valid.test", waf);
    until_rejected(&protected, "enable-modsecurity").await;
    assert_eq!(try_in(&unwatched, &protected), None);

    // Its Service does not exist.
    ns.apply(ingress(&ns, "web", "valid.test", json!({})));
    until_rejected(&protected, "enable-modsecurity").await;
    let mut rival = ingress(&ns, "rival", "valid.test", json!({}));
    first_path(&mut rival)["backend"]["service"]["name"] = "other".into();
    until_rejected(&rival, &format!("{name}/web")).await;
    protected["spec"]["ingressClassName"] = "nobodys".into();
    assert_eq!(try_in(&ns, &protected), None);

    let snippet = json!({"configuration-snippet": "deny all;"});
    let snippet = ingress(&ns, "snippet", "snippet.test", snippet);
    until_rejected(&snippet, "configuration-snippet").await;
    ns.kubectl(&format!(
        r#"patch configmap {name} -p {{"data":{{"allow-snippet-annotations":"true","annotations-risk-level":"Critical"}}}}"#
    ));
    until("snippets", None, async || try_in(&ns, &snippet)).await;

    for right in ["list secrets", "list services", "list configmaps"] {
        let account = format!("system:serviceaccount:{name}:{name}-webhook");
        let mut ask = kubectl(&format!("auth can-i {right} -n {name} --as {account}"));
        assert!(ask.output().unwrap().stdout.starts_with(b"no"), "{right}");
    }
    let log = ns.kubectl(&format!("logs deployment/{name}-webhook"));
    assert!(!log.contains("forbidden"), "{log}");
}

/// Of the class `nginx`. The annotations' names come without their prefix.
fn ingress(ns: &Namespace, name: &str, host: &str, annotations: Value) -> Value {
    let mut ingress = ns.ingress(name, host);
    ingress["spec"]["ingressClassName"] = "nginx".into();
    for (name, value) in annotations.as_object().unwrap() {
        let name = format!("nginx.ingress.kubernetes.io/{name}");
        ingress["metadata"]["annotations"][name] = value.clone();
    }
    ingress
}

fn first_path(ingress: &mut Value) -> &mut Value {
    &mut ingress["spec"]["rules"][0]["http"]["paths"][0]
}

fn config_map(data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": data})
}

async fn until_event(ns: &Namespace, ingress: &str, reason: &str) {
    let events = format!("events --field-selector involvedObject.name={ingress},reason={reason}");
    until(reason, false, async || ns.list(&events).is_empty()).await;
}
