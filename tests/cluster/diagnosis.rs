//! `check`, `explain` and `diff`, for an account that has rights in one namespace.

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::gateways::{Crds, gateway, programmed, route};
use crate::harness::*;

struct Account(NamedTempFile);

impl Account {
    /// Without `user`, the account is the cluster's administrator.
    fn new(user: Option<&str>, namespace: &str) -> Self {
        let mut config: Value = run(kubectl("config view --raw --minify -o json"))
            .parse()
            .unwrap();
        config["users"][0]["user"]["as"] = user.into();
        config["contexts"][0]["context"]["namespace"] = namespace.into();
        let file = NamedTempFile::new().unwrap();
        serde_json::to_writer(&file, &config).unwrap();
        Self(file)
    }

    /// The exit status and the JSON output.
    fn run(&self, arguments: &str) -> (i32, Value) {
        let (status, stdout, stderr) = self.run_text(&format!("{arguments} --output json"));
        (status, stdout.parse().expect(&stderr))
    }

    fn run_text(&self, arguments: &str) -> (i32, String, String) {
        let output = gunwale(arguments)
            .env("KUBECONFIG", self.0.path())
            .output()
            .unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let both = format!("{stdout}{stderr}");
        assert!(
            !both.contains("(403)") && !both.contains("forbidden"),
            "{both}"
        );
        (output.status.code().unwrap(), stdout, stderr)
    }

    /// Each object's name, verdict and the reasons of its errors.
    fn verdicts(&self, flags: &str) -> Vec<String> {
        let (_, report) = self.run(&format!("check {flags}"));
        let describe = |object: &Value| {
            let errors = items(&object["findings"]).filter(|one| one["severity"] == "error");
            let words = [&object["name"], &object["verdict"]]
                .into_iter()
                .chain(errors.map(|one| &one["reason"]));
            Vec::from_iter(words.map(|word| word.as_str().unwrap())).join(" ")
        };
        items(&report["objects"]).map(describe).collect()
    }

    /// The kinds of change that applying `objects` would cause.
    fn changes(&self, objects: &[&Value]) -> Vec<String> {
        let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
        serde_json::to_writer(&file, objects).unwrap();
        let (status, report) = self.run(&format!("diff --after {}", file.path().display()));
        // Shown only if the test fails.
        println!("{report:#}");
        let kinds = items(&report["changes"]).map(|one| one["kind"].as_str().unwrap().to_owned());
        let mut kinds = Vec::from_iter(kinds);
        kinds.dedup();
        assert_eq!(status, i32::from(!kinds.is_empty()), "{report:#}");
        kinds
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn route_of(name: &str, parent: &str, platform: &Namespace) -> Value {
    let mut route = route(name, &[parent]);
    route["spec"]["parentRefs"][0]["namespace"] = platform.name.as_str().into();
    route["spec"]["hostnames"] = json!([format!("{name}.test")]);
    route
}

fn with_password(mut ingress: Value, secret: &str) -> Value {
    ingress["metadata"]["annotations"] = json!({
        "nginx.ingress.kubernetes.io/auth-type": "basic",
        "nginx.ingress.kubernetes.io/auth-secret": secret,
    });
    ingress
}

fn users(name: &str) -> Value {
    let data = json!({"auth": "ann:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g="});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

#[tokio::test]
async fn a_team_with_rights_in_one_namespace_can_check_explain_and_diff() {
    let Some(crds) = Crds::absent() else { return };
    crds.install(
        "default",
        "standard",
        &[
            "gatewayclasses",
            "gateways",
            "httproutes",
            "referencegrants",
        ],
    );
    let (platform, team) = (Namespace::new(), Namespace::new());
    team.deploy_backend(1);
    platform.install("gatewayAPI.enabled=true,replicaCount=1,extraArgs={--max-object-hosts=1}");
    platform.apply(platform.ingress("first", "taken.test"));
    platform.apply(gateway("private", &platform.name));
    for name in ["shared", "broken"] {
        let mut gateway = gateway(name, &platform.name);
        gateway["spec"]["listeners"][0]["allowedRoutes"] = json!({"namespaces": {"from": "All"}});
        if name == "broken" {
            let parameters = json!({"group": "example.com", "kind": "Config", "name": "one"});
            gateway["spec"]["infrastructure"] = json!({"parametersRef": parameters});
        }
        platform.apply(gateway);
    }
    programmed(&platform, "shared", "Programmed").await;

    let (web, shop) = (
        with_password(platform.ingress("web", "web.test"), "users"),
        route_of("shop", "shared", &platform),
    );
    let mut wide = platform.ingress("wide", "c.test");
    let other = platform.ingress("wide", "d.test")["spec"]["rules"][0].take();
    wide["spec"]["rules"].as_array_mut().unwrap().push(other);
    let mut ungranted = route_of("ungranted", "shared", &platform);
    ungranted["spec"]["rules"][0]["backendRefs"][0]["namespace"] = platform.name.as_str().into();
    let (unwelcome, typo) = (
        route_of("unwelcome", "private", &platform),
        route_of("typo", "shred", &platform),
    );
    let (late, orphan) = (
        platform.ingress("late", "taken.test"),
        route_of("orphan", "broken", &platform),
    );
    for object in [
        &users("users"),
        &web,
        &wide,
        &late,
        &shop,
        &ungranted,
        &unwelcome,
        &typo,
        &orphan,
    ] {
        team.apply(object);
    }
    team.kubectl("create role reader --verb=list --resource=ingresses,services,endpointslices,httproutes,events");
    team.kubectl("create rolebinding reader --role=reader --user=ann");
    team.await_rollout("app");

    let (ann, admin) = (
        Account::new(Some("ann"), &team.name),
        Account::new(None, &team.name),
    );
    let expected = [
        "late refused HostNotOwned",
        "web served",
        "wide refused OverBudget",
        "orphan refused ParentNotServed",
        "shop served",
        "typo refused NoStatus",
        "ungranted refused RefNotPermitted",
        "unwelcome refused NotAllowedByListeners",
    ];
    until("the verdicts", expected, async || ann.verdicts("")).await;
    let in_team = format!("-n {}", team.name);
    let seen = expected.map(|line| line.replace("NoStatus", "NoMatchingParent"));
    assert_eq!(admin.verdicts(&in_team), seen);
    assert!(
        ann.verdicts("--max-object-hosts 2")
            .contains(&"wide served".to_owned())
    );
    assert!(
        !ann.verdicts("--ignore-installed-settings")
            .contains(&"shop served".to_owned())
    );

    let (status, text, _) = ann.run_text("check");
    assert_eq!(status, 1);
    for notice in [
        format!("from Lease {0}/{0}: ", platform.name),
        "--max-object-hosts=1".to_owned(),
        format!("only namespace {} is covered", team.name),
        format!("may not read Gateway {}/shared", platform.name),
        format!("may not read Secret {}/users", team.name),
        "the policies on classes are left out".to_owned(),
    ] {
        assert!(text.contains(&notice), "{notice}: {text}");
    }
    let lost = Account::new(Some("ann"), "default");
    let (status, _, errors) = lost.run_text("check");
    assert!(status == 2 && errors.contains("give -n"), "{errors}");
    assert_eq!(lost.verdicts(&in_team), expected);
    let may_forge = format!(
        "auth can-i update leases/{0} -n {0} --as ann",
        platform.name
    );
    assert!(
        kubectl(&may_forge)
            .output()
            .unwrap()
            .stdout
            .starts_with(b"no")
    );

    for arguments in [
        "web.test --expect app",
        "shop.test --expect app",
        "ungranted.test --expect-status 500",
        "unwelcome.test --expect-status 404",
        "orphan.test --expect-status 404",
    ] {
        let (status, text, errors) = ann.run_text(&format!("explain {arguments}"));
        assert_eq!(status, 0, "{arguments}: {text}{errors}");
    }
    let (_, text, _) = ann.run_text("explain unwelcome.test");
    assert!(
        text.contains("takes the kind HTTPRoute from this namespace"),
        "{text}"
    );

    let mut moved = shop.clone();
    moved["spec"]["rules"][0]["backendRefs"][0]["name"] = "next".into();
    let next = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "next"}, "spec": {"ports": [{"port": 80}]}});
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
        "metadata": {"name": "next", "labels": {"kubernetes.io/service-name": "next"}},
        "ports": [{"port": 8080}], "endpoints": [{"addresses": ["10.244.9.9"]}],
    });
    for account in [&ann, &admin] {
        assert_eq!(
            account.changes(&[&web, &shop, &unwelcome, &typo, &orphan]),
            [""; 0]
        );
        assert_eq!(
            account.changes(&[&platform.ingress("web", "web.test")]),
            ["accessWeakened"]
        );
        assert_eq!(
            account.changes(&[&moved, &next, &slice]),
            ["backendChanged"]
        );
        assert_eq!(
            account.changes(&[&route_of("unwelcome", "shared", &platform)]),
            ["newlyServed"]
        );
    }

    assert_eq!(admin.changes(&[&users("users")]), [""; 0]);
    team.apply(with_password(
        platform.ingress("locked", "locked.test"),
        "later",
    ));
    assert_eq!(admin.changes(&[&users("later")]), ["newlyServed"]);
}
