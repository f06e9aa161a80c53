//! An object that is over a budget is refused alone, and its requests reach no other rule.

use std::collections::{BTreeMap, BTreeSet};

use http::{HeaderMap, Method};
use serde_json::{Value, json};

use super::sharing::{config_map, gateway, ingress, options, service};
use super::{Harness, named, object};
use crate::api::{Kind, Object, ObjectKey};
use crate::model::{Action, PathMatch};
use crate::table::{Lookup, Publisher};
use crate::telemetry::Metrics;
use crate::translate::{Amounts, Budgets};

fn start(is_compatible: bool, change: impl FnOnce(&mut Budgets)) -> Harness {
    let mut options = options(is_compatible);
    change(&mut options.routing.budgets);
    let mut harness = Harness::with(options);
    harness.apply([service(), gateway(), config_map("controller", json!({}))]);
    harness
}

/// The objects that are over a budget, each with its finding.
fn refused(harness: &Harness) -> BTreeMap<String, String> {
    let found = harness.reports.iter().filter_map(|(key, report)| {
        let finding = (report.findings.iter()).find(|one| one.reason == "OverBudget")?;
        Some((key.name.to_string(), finding.to_string()))
    });
    found.collect()
}

/// The name of the object that forwards each URL, or `503`.
fn outcomes<const N: usize>(harness: &Harness, urls: [&str; N]) -> [String; N] {
    let mut publisher = Publisher::new(Metrics::new(1));
    publisher.apply(harness.model.clone().into_changes());
    let names = BTreeSet::from_iter(harness.model.hosts.keys().map(|(table, _)| table));
    let tables = Vec::from_iter(
        names
            .into_iter()
            .map(|name| publisher.table(name).load_full()),
    );
    urls.map(|url| {
        let (host, path) = url.split_at(url.find('/').unwrap());
        let (method, headers, query) = (&Method::GET, &HeaderMap::new(), "");
        let request = Lookup {
            host,
            path,
            query,
            method,
            headers,
            upgrade: None,
        };
        match tables.iter().find_map(|table| table.route(&request)) {
            Some(route) if route.is_refused => "503".to_owned(),
            Some(route) => route.rule.origin.name.to_string(),
            None => "404".to_owned(),
        }
    })
}

fn app(name: &str, paths: &[&str], annotations: &[(&str, &str)]) -> Object {
    object(
        Kind::Ingress,
        ingress(name, &["a.test"], paths, annotations),
    )
}

#[test]
fn a_reference_to_a_traffic_route_counts_as_many_rules() {
    let mut harness = start(false, |budgets| budgets.object.rules = 16);
    let mut front = ingress("front", &["a.test"], &["/"], &[]);
    front["spec"]["rules"][0]["http"]["paths"][0]["backend"] =
        json!({"resource": {"apiGroup": "gunwale.dev", "kind": "TrafficRoute", "name": "app"}});
    let mut route = http_route("route", &["b.test"], "PathPrefix", &["/"]);
    route["spec"]["rules"][0]["backendRefs"] =
        json!([{"group": "gunwale.dev", "kind": "TrafficRoute", "name": "app"}]);
    harness.apply([object(Kind::Ingress, front), object(Kind::HttpRoute, route)]);
    assert_eq!(
        Vec::from_iter(refused(&harness).into_keys()),
        ["front", "route"]
    );
}

fn http_route(name: &str, hosts: &[&str], kind: &str, paths: &[&str]) -> Value {
    let matches: Value = (paths.iter())
        .map(|path| json!({"path": {"type": kind, "value": path}}))
        .collect();
    let rule = json!({"matches": matches, "backendRefs": [{"name": "web", "port": 80}]});
    let spec = json!({"parentRefs": [{"name": "edge"}], "hostnames": hosts, "rules": [rule]});
    json!({"metadata": {"name": name}, "spec": spec})
}

fn numbered(count: usize, text: &str) -> Vec<String> {
    Vec::from_iter((0..count).map(|index| text.replace('#', &index.to_string())))
}

fn borrowed(texts: &[String]) -> Vec<&str> {
    texts.iter().map(String::as_str).collect()
}

#[test]
fn each_limit_admits_its_value_and_names_its_flag() {
    let snippet = ("server-snippet", "location ~ ^/x { return 403; }");
    let annotations = [("server-alias", "c.test"), snippet];
    let big = ingress(
        "big",
        &["a.test", "b.test"],
        &["/a", "/[a-z]{9}"],
        &annotations,
    );
    type Field = fn(&mut Amounts) -> &mut u32;
    let limits: [(_, Field, _); 4] = [
        ("rules", |all| &mut all.rules, 7),
        ("hosts", |all| &mut all.hosts, 3),
        ("regexes", |all| &mut all.regexes, 3),
        ("regex-length", |all| &mut all.regex_length, 380),
    ];
    for (flag, field, used) in limits {
        for scope in ["object", "namespace"] {
            let [at_limit, over] = [used, used - 1].map(|limit| {
                let mut harness = start(false, |budgets| match scope {
                    "object" => *field(&mut budgets.object) = limit,
                    _ => *field(&mut budgets.namespace) = limit,
                });
                harness.apply([object(Kind::Ingress, big.clone())]);
                refused(&harness).remove("big")
            });
            assert_eq!(at_limit, None);
            let (finding, limit) = (over.unwrap(), format!("more than {} ", used - 1));
            assert!(
                finding.contains("Ingress default/big") && finding.contains(&limit),
                "{finding}"
            );
            assert!(
                finding.ends_with(&format!("--max-{scope}-{flag}")),
                "{finding}"
            );
        }
    }
}

#[test]
fn a_refused_ingress_keeps_its_paths_and_aliases_and_leaves_the_rest() {
    for is_compatible in [false, true] {
        let mut harness = start(is_compatible, |budgets| budgets.object.rules = 3);
        let wildcard = ingress("wildcard", &["*.test"], &["/"], &[]);
        harness.apply([
            app(
                "big",
                &["/admins?/(.*)", "/api/[0-9]+", "/plain"],
                &[("use-regex", "true"), ("server-alias", "b.test")],
            ),
            app("small", &["/", "/api", "/admin/a/longer/path"], &[]),
            object(Kind::Ingress, wildcard),
        ]);
        assert_eq!(Vec::from_iter(refused(&harness).keys()), ["big"]);
        let closed = [
            "a.test/ADMIN/x",
            "a.test/api/1",
            "a.test/plainly",
            "a.test/plain",
        ];
        assert_eq!(outcomes(&harness, closed), ["503"; 4]);
        let open = ["a.test/", "a.test/api", "a.test/admin/a/longer/path"];
        assert_eq!(outcomes(&harness, open), ["small"; 3]);
        assert_eq!(
            outcomes(&harness, ["b.test/", "c.test/"]),
            ["big", "wildcard"]
        );
    }
}

#[test]
fn a_refused_ingress_does_not_open_the_host_that_it_protects() {
    for (annotation, outcome) in [
        (("server-snippet", "deny all;"), "503"),
        (("server-snippet", "add_header x y;"), "small"),
        (("server-snippet", "if ($uri ~ a) { set $a b; }"), "503"),
        (("canary", "true"), "small"),
    ] {
        let mut harness = start(true, |budgets| budgets.object.rules = 1);
        harness.apply([
            app("big", &["/a", "/b"], &[annotation]),
            app("small", &["/"], &[]),
        ]);
        assert_eq!(outcomes(&harness, ["a.test/"]), [outcome]);
    }
}

#[test]
fn none_of_a_refused_objects_regexes_reaches_the_table() {
    [false, true].into_iter().for_each(refuse_regexes);
}

fn refuse_regexes(is_compatible: bool) {
    let paths = numbered(500, "/p#/[a-z]{9000}#");
    let paths = borrowed(&paths);
    let route = http_route("route", &["b.test"], "RegularExpression", &paths);
    let mut harness = start(is_compatible, |_| {});
    harness.apply([
        app("plain", &paths, &[]),
        app("nginx", &paths, &[("rewrite-target", "/")]),
        object(Kind::HttpRoute, route),
    ]);
    // A regex that had been compiled would have a finding of its own, for its size.
    assert_eq!(refused(&harness).len(), 3);
    let findings = harness.reports.values().flat_map(|report| &report.findings);
    assert_eq!(
        findings.filter(|one| one.reason == "InvalidRegex").count(),
        0
    );
    let rules = harness.model.hosts.values().flat_map(|host| &host.rules);
    let regexes = Vec::from_iter(rules.filter(|rule| matches!(rule.path, PathMatch::Regex(..))));
    assert!(regexes.len() <= 64 && regexes.iter().all(|rule| !rule.path.text().contains('[')));
    let urls = [
        "a.test/p499/x",
        "a.test/P7/x",
        "b.test/p499/x",
        "b.test/other",
    ];
    let unmatched = if is_compatible { "controller" } else { "404" };
    assert_eq!(outcomes(&harness, urls), ["503", "503", "503", unmatched]);
}

#[test]
fn refusing_an_ingress_leaves_its_neighbours_paths_as_regexes() {
    let allowlist = [("whitelist-source-range", "10.0.0.0/8")];
    for annotation in [("use-regex", "true"), ("rewrite-target", "/")] {
        for limit in [1, 2] {
            let mut harness = start(true, |budgets| budgets.object.regexes = limit);
            harness.apply([
                app("big", &["/x/[0-9]+", "/y/[0-9]+"], &[annotation]),
                app("admin", &["/v[0-9]+/admin", "/secret"], &allowlist),
                app("root", &["/"], &[]),
            ]);
            assert_eq!(refused(&harness).contains_key("big"), limit == 1);
            let urls = ["a.test/v1/admin", "a.test/SECRET", "a.test/other"];
            assert_eq!(outcomes(&harness, urls), ["admin", "admin", "root"]);
        }
    }
}

#[test]
fn refusing_an_ingress_leaves_its_host_settings_on_its_neighbours() {
    let snippet = ("server-snippet", "more_clear_input_headers x-user;");
    for annotation in [snippet, ("app-root", "/app")] {
        let filters = |limit, annotations: &[_]| {
            let mut harness = start(true, |budgets| budgets.object.rules = limit);
            harness.apply([
                app("big", &["/a", "/b"], annotations),
                app("small", &["/"], &[]),
            ]);
            let mut rules = harness.model.hosts.values().flat_map(|host| &host.rules);
            rules
                .find(|rule| &*rule.origin.name == "small")
                .unwrap()
                .filters
                .clone()
        };
        assert_eq!(filters(1, &[annotation]), filters(2, &[annotation]));
        assert_ne!(filters(1, &[annotation]), filters(1, &[]));
    }
}

#[test]
fn a_refused_ingress_keeps_the_unmatched_paths_that_it_answered() {
    for annotation in [
        ("permanent-redirect", "https://b.test/"),
        ("configuration-snippet", "return 403;"),
    ] {
        let mut harness = start(false, |budgets| budgets.object.rules = 1);
        harness.apply([app("big", &["/a", "/b"], &[annotation])]);
        assert_eq!(outcomes(&harness, ["a.test/other"]), ["503"]);
    }
}

#[test]
fn paths_that_a_neighbour_can_turn_into_regexes_count_and_are_capped() {
    let paths = numbered(1500, &format!("/p#/{}x#", ".".repeat(160)));
    let dots = app("dots", &borrowed(&paths), &[]);
    let mut harness = start(false, |_| {});
    harness.apply([dots.clone()]);
    assert_eq!(refused(&harness), BTreeMap::new());

    let mut harness = start(true, |_| {});
    harness.apply([dots, app("small", &["/", "/p1/a"], &[])]);
    assert_eq!(Vec::from_iter(refused(&harness).keys()), ["dots"]);
    assert_eq!(outcomes(&harness, ["a.test/p1/a"]), ["small"]);

    harness.apply([app("forcing", &["/f"], &[("use-regex", "true")])]);
    let rules = harness.model.hosts.values().flat_map(|host| &host.rules);
    let own = rules.filter(|rule| &*rule.origin.name == "dots");
    let texts = BTreeSet::from_iter(own.map(|rule| rule.path.text()));
    let findings = harness.reports.values().flat_map(|report| &report.findings);
    assert_eq!(findings.filter(|one| one.is_error()).count(), 1);
    assert!(texts.len() <= 65 && texts.iter().all(|text| !text.contains("..")));
    let matched = format!("a.test/P1499/{}x1499", "a".repeat(160));
    assert_eq!(outcomes(&harness, [&matched, "a.test/x"]), ["503", "small"]);
}

#[test]
fn the_default_budgets_admit_ordinary_paths() {
    let length = |count, path, annotations: &[_], is_compatible| {
        let Object::Ingress(app) = app("app", &borrowed(&numbered(count, path)), annotations)
        else {
            unreachable!();
        };
        crate::translate::ingress::measure(&app, is_compatible).regex_length
    };
    let Budgets { object, namespace } = Budgets::default();
    for annotations in [
        &[][..],
        &[("use-regex", "true")],
        &[("rewrite-target", "/$2")],
    ] {
        for path in [
            r"/api/app-#/\w+",
            "/api/[a-z]+-#(/|$)(.*)",
            r"/1/#/[a-z]+/(\d+)",
        ] {
            let used = length(5000, path, annotations, false);
            assert!(used <= object.regex_length, "{path}: {used}");
        }
    }
    for path in ["/", "/api/v1.2/app-12345", "/static/js/app.min.js"] {
        let used = length(1, path, &[], true) * 50_000;
        assert!(used <= namespace.regex_length, "{path}: {used}");
    }
}

#[test]
fn a_refused_gateway_route_does_not_multiply_its_hosts_and_matches() {
    let (hosts, paths) = (numbered(16, "h#.test"), numbered(128, "/api/#"));
    let big = http_route("big", &borrowed(&hosts), "PathPrefix", &borrowed(&paths));
    let small = http_route("small", &["h1.test"], "PathPrefix", &["/", "/api"]);
    let objects = [big, small].map(|route| object(Kind::HttpRoute, route));
    let mut harness = start(false, |budgets| budgets.object.rules = 2000);
    harness.apply(objects.clone());
    let rules = harness.model.hosts.values().flat_map(|host| &host.rules);
    assert_eq!(rules.count(), 16 + 2);
    let urls = [
        "h1.test/api/127",
        "h2.test/api/0",
        "h1.test/api",
        "h1.test/x",
    ];
    assert_eq!(outcomes(&harness, urls), ["503", "503", "small", "small"]);
    let status = &harness.reports[objects[0].key()]
        .outcome
        .as_ref()
        .unwrap()
        .status;
    assert!(status.contains(r#""reason":"OverBudget""#), "{status}");
}

#[test]
fn traffic_routes_and_knative_have_budgets_too() {
    let split = json!({"serviceName": "web", "servicePort": 80, "percent": 100});
    let paths = json!([{"path": "/a", "splits": [split]}, {"splits": [split]}]);
    let knative = json!({
        "metadata": {"name": "knative", "annotations": {"networking.knative.dev/ingress.class": "ours"}},
        "spec": {"rules": [{"hosts": ["k.test", "l.test"], "visibility": "ExternalIP", "http": {"paths": paths}}]},
    });
    let traffic = json!([{"name": "now", "revisionName": "web", "percent": 100}]);
    let pods = json!({
        "metadata": {"name": "web", "labels": {"kubernetes.io/service-name": "web"}},
        "addressType": "IPv4", "ports": [{"port": 80}], "endpoints": [{"addresses": ["10.0.0.1"]}],
    });
    let pods = object(Kind::EndpointSlice, pods);
    let objects = [
        object(Kind::KnativeIngress, knative),
        named(
            Kind::TrafficRoute,
            "split",
            json!({"domain": "t.test", "traffic": traffic}),
        ),
    ];
    let urls = ["k.test/a", "t.test/"];
    let mut harness = start(false, |_| {});
    harness.apply([pods.clone()]);
    harness.apply(objects.clone());
    assert_eq!(outcomes(&harness, urls), ["knative", "split"]);

    let mut harness = start(false, |budgets| budgets.object.hosts = 1);
    harness.apply([pods]);
    harness.apply(objects.clone());
    for object in &objects {
        let status = &harness.reports[object.key()]
            .outcome
            .as_ref()
            .unwrap()
            .status;
        assert!(status.contains(r#""reason":"OverBudget""#), "{status}");
    }
    for host in harness.model.hosts.values() {
        assert!(
            host.rules.len() <= 1 && host.rules.iter().all(|rule| rule.action == Action::Refuse)
        );
    }
    assert_eq!(outcomes(&harness, urls), ["503"; 2]);
}

fn aged(kind: Kind, name: &str, day: u8, paths: usize) -> Object {
    let (host, paths) = (format!("{name}.test"), numbered(paths, "/#"));
    let mut json = match kind {
        Kind::Ingress => ingress(name, &[&host], &borrowed(&paths), &[]),
        _ => http_route(name, &[&host], "PathPrefix", &borrowed(&paths)),
    };
    json["metadata"]["creationTimestamp"] = format!("2029-01-{day:02}T00:00:00Z").into();
    object(kind, json)
}

#[test]
fn the_oldest_objects_of_a_namespace_win_and_give_their_share_back() {
    let mut harness = start(false, |budgets| budgets.namespace.rules = 5);
    let mut stranger = ingress("stranger", &["s.test"], &["/a", "/b", "/c"], &[]);
    stranger["metadata"]["namespace"] = "other".into();
    let oldest = aged(Kind::Ingress, "z", 1, 3);
    harness.apply([
        aged(Kind::HttpRoute, "y", 2, 3),
        aged(Kind::Ingress, "x", 3, 2),
        object(Kind::Ingress, stranger),
    ]);
    let urls = ["z.test/0", "y.test/0", "x.test/0"];
    assert_eq!(outcomes(&harness, urls), ["404", "y", "x"]);

    harness.dry_run(oldest.clone(), None);
    assert_eq!(refused(&harness), BTreeMap::new());
    harness.apply([oldest.clone()]);
    assert_eq!(outcomes(&harness, urls), ["z", "503", "x"]);
    assert_eq!(Vec::from_iter(refused(&harness).keys()), ["y"]);

    harness.edit(vec![(oldest.key().clone(), None)]);
    assert_eq!(outcomes(&harness, urls), ["404", "y", "x"]);
    assert_eq!(refused(&harness), BTreeMap::new());
}

#[test]
fn the_verdicts_do_not_depend_on_the_order_of_edits() {
    let limit = |budgets: &mut Budgets| (budgets.object.rules, budgets.namespace.rules) = (4, 8);
    let mut refusals = 0;
    for seed in 0..20 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (mut harness, mut cluster) = (start(false, limit), BTreeMap::<ObjectKey, _>::new());
        for _ in 0..30 {
            let number = rng.usize(..8);
            let kind = [Kind::Ingress, Kind::HttpRoute][number % 2];
            let new = aged(kind, &format!("n{number}"), rng.u8(1..4), rng.usize(1..6));
            let (key, new) = (new.key().clone(), (rng.u8(..4) > 0).then_some(new));
            cluster.insert(key.clone(), new.clone());
            harness.edit(vec![(key, new)]);

            let mut restarted = start(false, limit);
            restarted.apply(cluster.values().flatten().cloned());
            assert_eq!(refused(&harness), refused(&restarted), "seed {seed}");
            assert_eq!(harness.model, restarted.model, "seed {seed}");
            refusals += refused(&harness).len();
        }
    }
    assert!(refusals > 0);
}
