//! What the chart renders. Nothing is installed.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn each_value_becomes_flags_that_the_binary_accepts() {
    let defaults = Rendered::with(json!({})).arguments();
    for (values, flags) in [
        (json!({"externalNames": true}), "--external-names"),
        (
            json!({"hostOwnership": "shared"}),
            "--host-ownership=shared",
        ),
        (
            json!({"hostGrants": {"*": ["a"], "*.example.com": ["a", "b", "a"], "x.test": ["7"]}}),
            "--grant-host=*=a --grant-host=*.example.com=a --grant-host=*.example.com=b \
             --grant-host=x.test=7",
        ),
        (
            json!({"trafficRoutes": {"domain": "apps.test"}, "clusterDomain": "east.local"}),
            "--route-domain=apps.test --cluster-domain=east.local",
        ),
        (
            json!({"trafficRoutes": {"enabled": false, "domain": "apps.test"}}),
            "--traffic-routes=false",
        ),
        (
            json!({"internal": {"enabled": true}, "containerPorts": {"internal": 8082}}),
            "--internal=0.0.0.0:8082 --internal-service=edge/gunwale-internal",
        ),
        (json!({"knative": {"class": "east"}}), ""),
        (
            json!({"knative": {"enabled": true, "class": "east"}}),
            "--internal=0.0.0.0:8081 --internal-service=edge/gunwale-internal --knative \
             --knative-class=east",
        ),
        (json!({"zones": {"zoneLabel": "rack"}}), ""),
        (
            json!({"zones": {
                "enabled": true, "zoneLabel": "example.com/rack", "regionLabel": "hall",
                "spillRequests": 1_000_000,
            }}),
            "--zone-aware --zone-label=example.com/rack --region-label=hall \
             --zone-spill-requests=1000000",
        ),
        (
            json!({"proxyProtocolFrom": ["10.0.0.0/8", "fd00::"], "trustedProxies": ["::/0"]}),
            "--proxy-protocol-from=10.0.0.0/8,fd00:: --trusted-proxies=::/0",
        ),
        (
            json!({"adminAllow": ["10.0.0.0/8", "192.0.2.1", "fd00::/8"]}),
            "--admin-allow=10.0.0.0/8,192.0.2.1,fd00::/8",
        ),
        (json!({"tlsMinVersion": "1.2"}), "--tls-min-version=1.2"),
        (json!({"tlsMinVersion": 1.3}), "--tls-min-version=1.3"),
        (
            json!({"ipv6": true}),
            "--http=[::]:8080 --https=[::]:8443 --admin=[::]:9901",
        ),
        (json!({"allowSnippets": true}), "--allow-snippets"),
        (json!({"publishService": "a/b"}), "--publish-service=a/b"),
        (json!({"ingressNginx": {"tcp": {"22": "a/b:22"}}}), ""),
        (
            json!({"ingressNginx": {"enabled": true}}),
            "--compat=ingress-nginx --ingress-class=nginx --configmap=edge/gunwale",
        ),
        (
            json!({"ingressNginx": {
                "enabled": true, "className": "inner", "controllerClass": "k8s.io/inner",
                "configMap": "a/b", "tcp": {"22": "a/b:22"}, "udp": {"53": "a/b:dns"},
                "defaultBackendService": "a/c", "enableSSLPassthrough": true,
                "watchIngressWithoutClass": true, "updateStatus": true,
            }}),
            "--compat=ingress-nginx --ingress-class=inner --configmap=a/b \
             --controller-class=k8s.io/inner --default-backend-service=a/c \
             --enable-ssl-passthrough --watch-ingress-without-class \
             --tcp-services-configmap=edge/gunwale-tcp --udp-services-configmap=edge/gunwale-udp \
             --update-status",
        ),
        // The binary refuses a flag that is given twice.
        (
            json!({"extraArgs": ["--tls-min-version=1.3"]}),
            "--tls-min-version=1.3",
        ),
    ] {
        let mut arguments = Rendered::with(values).arguments();
        assert_accepted(&arguments);
        arguments.retain(|argument| !defaults.contains(argument));
        assert_eq!(arguments.join(" "), flags);
    }
}

#[test]
fn a_mistaken_value_is_refused() {
    for (values, complaint) in [
        (json!({"zones": {"enable": true}}), "enable"),
        (json!({"zones": {"spillRequests": 0}}), "spillRequests"),
        (json!({"hostGrants": {"a.test": "shop"}}), "a.test"),
        (json!({"hostGrants": {"a.test": []}}), "a.test"),
        (json!({"hostGrants": {"a.*.test": ["shop"]}}), "a.*.test"),
        (json!({"trustedProxies": ["lb.test"]}), "trustedProxies"),
        (json!({"tlsMinVersion": "1.1"}), "tlsMinVersion"),
        (json!({"trafficRoutes": {"domain": "*.a.test"}}), "domain"),
        (
            json!({"knative": {"enabled": true}, "containerPorts": {"http": 8081}}),
            "containerPorts.internal",
        ),
        (json!({"kind": "StatefulSet"}), "kind"),
        (
            json!({"kind": "DaemonSet", "autoscaling": {"enabled": true}}),
            "cannot be scaled",
        ),
        (
            json!({"autoscaling": {"enabled": true, "minReplicas": 11}}),
            "maxReplicas",
        ),
        (
            json!({"autoscaling": {"enabled": true}, "resources": null}),
            "requests.cpu",
        ),
        (
            json!({"podDisruptionBudget": {"maxUnavailable": 0}}),
            "maxUnavailable",
        ),
        (json!({"extraEnv": [{"name": "A", "value": 1}]}), "extraEnv"),
        (
            json!({"singleNamespace": true, "watchNamespaces": ["shop"]}),
            "rules out watchNamespaces",
        ),
        (
            json!({"singleNamespace": true, "zones": {"enabled": true}}),
            "rules out zones",
        ),
        (
            json!({"singleNamespace": true, "service": {"type": "NodePort"}}),
            "publishAddresses",
        ),
        (
            json!({"monitoring": {"prometheusRule": {"enabled": true}}}),
            "serviceMonitor.enabled",
        ),
        (json!({"authCA": "/etc/ca.pem"}), "authCA"),
        (
            json!({"publishService": "a/b", "publishAddresses": ["a.test"]}),
            "not both",
        ),
        (
            json!({"ingressNginx": {"enabled": true, "configMap": "a/b", "config": {"hsts": false}}}),
            "not both",
        ),
        (json!({"ingressNginx": {"tcp": {"22": "git:22"}}}), "tcp"),
        (
            json!({"ingressNginx": {"enabled": true, "tcp": {"8080": "a/b:80"}}}),
            "containerPorts.http",
        ),
        (
            json!({"ingressNginx": {"enabled": true, "tcp": {"443": "a/b:80"}}}),
            "service.ports",
        ),
        (json!({"webhook": {"validate": true}}), "webhook.issuer"),
        (json!({"webhook": {"enabled": true}}), "webhook.issuer"),
        (json!({"webhook": {"issuer": "cert-manager"}}), "issuer"),
        (
            json!({"webhook": {"enabled": true, "secretName": "own"}}),
            "caBundle",
        ),
        (
            json!({"webhook": {"enabled": true, "secretName": "own", "caBundle": "ca.crt"}}),
            "caBundle",
        ),
        (json!({"service": {"ipFamilies": ["IPv6"]}}), "ipv6=true"),
        (
            json!({"service": {"ipFamilyPolicy": "PreferDualStack"}}),
            "ipv6=true",
        ),
    ] {
        let output = template(&values).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success(), "{values}");
        assert!(errors.contains(complaint), "{values}: {errors}");
    }
}

/// `helm upgrade --reuse-values` leaves out the values that were added since the last release.
#[test]
fn values_added_since_the_last_release_may_be_absent() {
    let absent = Rendered::with(
        json!({"hostOwnership": null, "routePolicies": null, "aggregateRoles": null}),
    );
    assert_eq!(absent.0, Rendered::with(json!({})).0);
}

#[test]
fn whoever_installs_the_traffic_route_crd_by_hand_does_the_same_for_policies() {
    let (on, off) = (json!({"installCRD": true}), json!({"installCRD": false}));
    for (values, expected) in [
        (json!({}), [true, true]),
        (json!({"trafficRoutes": {"enabled": false}}), [false, true]),
        (json!({"trafficRoutes": off}), [false, false]),
        (
            json!({"trafficRoutes": off, "routePolicies": on}),
            [false, true],
        ),
        (json!({"routePolicies": off}), [true, false]),
        (json!({"singleNamespace": true}), [false, false]),
    ] {
        let manifests = run(template(&values));
        let has = |plural| manifests.contains(&format!("name: {plural}.gunwale.dev"));
        assert_eq!(
            ["trafficroutes", "routepolicies"].map(has),
            expected,
            "{values}"
        );
    }
}

#[test]
fn the_right_to_write_comes_only_with_what_needs_it() {
    let (on, off) = (json!({"enabled": true}), json!({"enabled": false}));
    let (routes, knative) = (
        "gunwale.dev/trafficroutes/status",
        "networking.internal.knative.dev/ingresses/status",
    );
    for (values, expected) in [
        (json!({}), &[routes][..]),
        (json!({"internal": on}), &[routes, "/services"]),
        (json!({"knative": on}), &[routes, "/services", knative]),
        (json!({"knative": on, "trafficRoutes": off}), &[knative]),
        (json!({"internal": on, "trafficRoutes": off}), &[]),
    ] {
        let rendered = Rendered::with(values);
        let rules = rendered.0["ClusterRole"]["rules"].as_array().unwrap();
        let first = |list: &Value| list[0].as_str().unwrap().to_owned();
        let patched: Vec<_> = (rules.iter())
            .filter(|rule| rule["verbs"].as_array().unwrap().contains(&json!("patch")))
            .map(|rule| {
                format!(
                    "{}/{}",
                    first(&rule["apiGroups"]),
                    first(&rule["resources"])
                )
            })
            .filter(|resource| resource != "networking.k8s.io/ingresses/status")
            .filter(|resource| resource != "gunwale.dev/routepolicies/status")
            .filter(|resource| resource != "/events")
            .collect();
        assert_eq!(patched, expected);
    }
}

#[test]
fn ipv6_asks_for_a_service_of_both_families_unless_told_otherwise() {
    let families = |values| {
        let rendered = Rendered::with(values);
        let service = &rendered.0["Service"]["spec"];
        json!([service["ipFamilyPolicy"], service["ipFamilies"]])
    };
    assert_eq!(families(json!({})), json!([null, null]));
    assert_eq!(
        families(json!({"ipv6": true})),
        json!(["PreferDualStack", null])
    );
    let service = json!({"ipFamilyPolicy": "SingleStack", "ipFamilies": ["IPv6"]});
    assert_eq!(
        families(json!({"ipv6": true, "service": service})),
        json!(["SingleStack", ["IPv6"]])
    );
}

#[test]
fn autoscaling_leaves_the_count_out() {
    let rendered = Rendered::with(json!({"autoscaling": {"enabled": true}}));
    assert_eq!(rendered.0["Deployment"]["spec"].get("replicas"), None);
}

#[test]
fn the_spread_over_zones_gives_way_to_the_operators_own() {
    let spread = |values| Rendered::with(values).pod()["topologySpreadConstraints"].clone();
    assert_eq!(spread(json!({}))[0]["whenUnsatisfiable"], "ScheduleAnyway");
    assert_eq!(spread(json!({"zoneSpread": "none"})), Value::Null);
    let racks = json!({"zones": {"enabled": true, "zoneLabel": "rack"}});
    assert_eq!(spread(racks)[0]["topologyKey"], "rack");
    let own = json!([{"topologyKey": "hall"}]);
    assert_eq!(spread(json!({"topologySpreadConstraints": own})), own);
}

#[test]
fn further_variables_follow_the_charts_own() {
    let extra = json!({"name": "OTEL_RESOURCE_ATTRIBUTES", "value": "node=$(GUNWALE_NODE_NAME)"});
    for (has_zones, index) in [(false, 0), (true, 1)] {
        let rendered =
            Rendered::with(json!({"extraEnv": [extra], "zones": {"enabled": has_zones}}));
        assert_eq!(rendered.pod()["containers"][0]["env"][index], extra);
    }
}

#[test]
fn the_dashboard_arrives_whole_under_the_labels_asked_for() {
    let file = std::fs::read_to_string(format!("{CHART}/files/dashboard.json")).unwrap();
    for (labels, key) in [(json!({}), "grafana_dashboard"), (json!({"own": 1}), "own")] {
        let dashboard = json!({"enabled": true, "labels": labels});
        let map = &Rendered::with(json!({"monitoring": {"dashboard": dashboard}})).0["ConfigMap"];
        assert_eq!(map["metadata"]["labels"][key], "1");
        assert_eq!(map["data"]["gunwale.json"], file);
    }
}

#[test]
fn the_grace_period_follows_the_drain() {
    let rendered = Rendered::with(json!({"drainDelaySeconds": 20, "drainTimeoutSeconds": 3600}));
    assert_eq!(rendered.seconds("--drain-delay"), 20);
    assert_eq!(rendered.seconds("--drain-timeout"), 3600);
    assert_eq!(rendered.pod()["terminationGracePeriodSeconds"], 3625);
    let strategy = &rendered.0["Deployment"]["spec"]["strategy"];
    assert_eq!(strategy["rollingUpdate"]["maxUnavailable"], 0);
}

#[test]
fn the_values_for_an_aws_nlb_agree_with_each_other() {
    let mut helm = template(&json!({}));
    helm.args(["-f", &format!("{CHART}/values-aws-nlb.yaml")]);
    let rendered = Rendered::parse(&run(helm));
    assert_accepted(&rendered.arguments());
    let annotation = |name: &str| {
        let key = format!("service.beta.kubernetes.io/aws-load-balancer-{name}");
        let annotations = &rendered.0["Service"]["metadata"]["annotations"];
        annotations[key].as_str().unwrap()
    };

    let delay = rendered.seconds("--drain-delay");
    let drain = delay + rendered.seconds("--drain-timeout");
    assert!(delay > 120);
    assert_eq!(rendered.pod()["terminationGracePeriodSeconds"], drain + 5);
    let attributes: Vec<_> = annotation("target-group-attributes").split(',').collect();
    for attribute in [
        &format!("deregistration_delay.timeout_seconds={drain}"),
        &format!("target_health_state.unhealthy.draining_interval_seconds={drain}"),
        "target_health_state.unhealthy.connection_termination.enabled=false",
    ] {
        assert!(attributes.contains(&attribute), "{attributes:?}");
    }

    let admin = format!("--admin=0.0.0.0:{}", annotation("healthcheck-port"));
    assert!(rendered.arguments().contains(&admin));
    let probe = &rendered.pod()["containers"][0]["readinessProbe"];
    assert_eq!(probe["httpGet"]["path"], annotation("healthcheck-path"));
}

#[test]
fn the_webhook_mounts_the_secret_that_its_issuer_makes() {
    let with = |issuer| Rendered::with(json!({"webhook": {"enabled": true, "issuer": issuer}}));
    let configuration = "MutatingWebhookConfiguration";
    assert!(!Rendered::with(json!({})).0.contains_key(configuration));

    let rendered = with("cert-manager:ClusterIssuer/root");
    let (certificate, secret) = (
        &rendered.0["Certificate"],
        &rendered.pod()["volumes"][0]["secret"],
    );
    assert_eq!(secret["secretName"], "gunwale-webhook-serving-cert");
    assert_eq!(certificate["spec"]["secretName"], secret["secretName"]);
    assert_eq!(
        certificate["spec"]["dnsNames"],
        json!(["gunwale-webhook.edge.svc"])
    );
    assert_eq!(
        certificate["spec"]["issuerRef"],
        json!({"group": "cert-manager.io", "kind": "ClusterIssuer", "name": "root"})
    );
    assert_eq!(certificate["metadata"]["name"], "gunwale-webhook");
    assert_eq!(
        rendered.0[configuration]["metadata"]["annotations"],
        json!({"cert-manager.io/inject-ca-from": "edge/gunwale-webhook"})
    );

    let rendered = with("openshift");
    assert_eq!(
        rendered.0["Service"]["metadata"]["annotations"],
        json!({"service.beta.openshift.io/serving-cert-secret-name": secret["secretName"]})
    );
    assert_eq!(
        rendered.0[configuration]["metadata"]["annotations"],
        json!({"service.beta.openshift.io/inject-cabundle": "true"})
    );
}

#[test]
fn the_access_log_is_left_to_compat_unless_it_is_chosen() {
    for (is_compatible, value, expected) in [
        (false, json!(""), Some("json")),
        (true, json!(""), None),
        (true, json!("json"), Some("json")),
        (true, json!(false), Some("off")),
    ] {
        let values = json!({"ingressNginx": {"enabled": is_compatible}, "accessLog": value});
        let arguments = Rendered::with(values).arguments();
        let form = (arguments.iter()).find_map(|text| text.strip_prefix("--access-log="));
        assert_eq!(form, expected);
    }
}

#[test]
fn ingress_nginxs_settings_are_strings_and_its_ports_keep_their_names() {
    let config = json!({"hsts": false, "hsts-max-age": 31_536_000});
    let rendered = Rendered::with(json!({"ingressNginx": {"enabled": true, "config": config}}));
    assert_eq!(
        rendered.0["ConfigMap"]["data"],
        json!({"hsts": "false", "hsts-max-age": "31536000"})
    );
    assert_eq!(rendered.pod()["securityContext"]["sysctls"], Value::Null);

    let nginx = json!({"enabled": true, "tcp": {"5432": "a/b:5432"}, "udp": {"53": "a/b:53"}});
    let rendered = Rendered::with(json!({"ingressNginx": nginx}));
    let each = |ports: &Value, field| -> Value {
        let ports = ports.as_array().unwrap().iter();
        ports.map(|port| Value::clone(&port[field])).collect()
    };
    assert_eq!(
        each(&rendered.0["Service"]["spec"]["ports"], "targetPort"),
        json!(["http", "https", "5432-tcp", "53-udp"])
    );
    assert_eq!(
        each(&rendered.pod()["containers"][0]["ports"], "name"),
        json!(["http", "https", "admin", "5432-tcp", "53-udp"])
    );
    assert_eq!(
        rendered.pod()["securityContext"]["sysctls"],
        json!([{"name": "net.ipv4.ip_unprivileged_port_start", "value": "53"}])
    );
    let on_host = Rendered::with(json!({"ingressNginx": nginx, "hostNetwork": true}));
    assert_eq!(on_host.pod()["securityContext"]["sysctls"], Value::Null);
}

#[test]
fn the_webhook_injects_or_validates_or_both() {
    for (injects, validates) in [(true, false), (false, true), (true, true)] {
        let webhook = json!({"enabled": injects, "validate": validates, "issuer": "openshift"});
        let rendered = Rendered::with(json!({"webhook": webhook}));
        let has = |kind| (rendered.0).contains_key(&format!("{kind}WebhookConfiguration"));
        assert_eq!((has("Mutating"), has("Validating")), (injects, validates));
        assert_eq!(rendered.pod()["serviceAccountName"].is_string(), validates);
    }
}

/// The chart's last object of each kind.
struct Rendered(BTreeMap<String, Value>);

impl Rendered {
    fn with(values: Value) -> Self {
        Self::parse(&run(template(&values)))
    }

    fn parse(manifests: &str) -> Self {
        let objects: Vec<Value> = serde_saphyr::from_multiple(manifests).unwrap();
        let by_kind = |object: Value| (object["kind"].as_str().unwrap().to_owned(), object);
        Self(objects.into_iter().map(by_kind).collect())
    }

    fn pod(&self) -> &Value {
        &self.0["Deployment"]["spec"]["template"]["spec"]
    }

    fn arguments(&self) -> Vec<String> {
        serde_json::from_value(self.pod()["containers"][0]["args"].clone()).unwrap()
    }

    fn seconds(&self, flag: &str) -> u64 {
        let arguments = self.arguments();
        let value = arguments.iter().find_map(|text| text.strip_prefix(flag));
        value.unwrap().trim_matches(['=', 's']).parse().unwrap()
    }
}

fn template(values: &Value) -> std::process::Command {
    let mut helm = helm("template gunwale --namespace edge");
    helm.arg(CHART);
    for (name, value) in values.as_object().unwrap() {
        helm.args(["--set-json", &format!("{name}={value}")]);
    }
    helm
}

/// The binary looks for its context after it has checked its flags and before it listens.
fn assert_accepted(arguments: &[String]) {
    let mut command = gunwale("");
    let output = command.args(arguments).arg("--context=absent").output();
    let errors = String::from_utf8(output.unwrap().stderr).unwrap();
    assert!(
        errors.contains("no context named"),
        "{arguments:?}: {errors}"
    );
}
