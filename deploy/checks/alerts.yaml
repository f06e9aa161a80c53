# For `promtool test rules`. Each alert has series that fire it and series that must not.
rule_files: [../chart/files/alerts.yaml]

tests:
  - name: one replica is enough, and none is not
    interval: 1m
    input_series:
      - {series: 'up{job="gunwale", instance="a"}', values: 0x30 stale}
      - {series: 'up{job="gunwale", instance="b"}', values: 1x20 0x9 stale}
      - {series: 'up{job="other", instance="c"}', values: 1x60}
    alert_rule_test:
      - {alertname: GunwaleDown, eval_time: 24m}
      - alertname: GunwaleDown
        eval_time: 28m
        exp_alerts: &down
          - exp_labels: {severity: critical, job: gunwale}
            exp_annotations: {summary: No replica of gunwale can be scraped.}
      - {alertname: GunwaleDown, eval_time: 50m, exp_alerts: *down}

  - name: configuration
    interval: 1m
    input_series:
      - {series: 'gunwale_config_age_seconds{job="gunwale", instance="a"}', values: 0+60x30}
      - {series: 'gunwale_config_age_seconds{job="gunwale", instance="b"}', values: 45x30}
      - series: gunwale_object_problem{job="gunwale", instance="a", kind="Ingress", namespace="shop", name="web", verdict="refused", reason="PortNotFound"}
        values: _x19 1x21
      - series: gunwale_object_problem{job="gunwale", instance="b", kind="Ingress", namespace="shop", name="web", verdict="refused", reason="PortNotFound"}
        values: _x19 1x21
      - series: gunwale_object_problem{job="gunwale", kind="Ingress", namespace="shop", name="api", verdict="degraded", reason="StaleCertificate"}
        values: 1x40
      - {series: 'gunwale_last_good{job="gunwale", input="certificate"}', values: 1x30}
      - {series: 'gunwale_last_good{job="gunwale", input="split"}', values: 0x30}
    alert_rule_test:
      - alertname: GunwaleConfigStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: gunwale, instance: a}
            exp_annotations:
              summary: Replica a is serving old routes and endpoints.
              description: It cannot read the cluster or its files, or a change is slow to compile. Its log says why.
      - {alertname: GunwaleObjectsRefused, eval_time: 30m}
      - alertname: GunwaleObjectsRefused
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: gunwale, kind: Ingress, namespace: shop, name: web, reason: PortNotFound}
            exp_annotations:
              summary: "Ingress shop/web is refused: PortNotFound."
              description: Its Events and gunwale check give the cause.
      - alertname: GunwaleObjectDegraded
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: info, job: gunwale, kind: Ingress, namespace: shop, name: api, reason: StaleCertificate}
            exp_annotations:
              summary: "Ingress shop/api is degraded: StaleCertificate."
              description: Its Events and gunwale check give the cause.
      - alertname: GunwaleServingLastGood
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: gunwale, input: certificate}
            exp_annotations:
              summary: A certificate is broken, and is served as it last was.
              description: A new replica may not have the last good one. gunwale check names it.

  - name: a route that fails often, one that seldom does, and an idle one
    interval: 1m
    input_series:
      - series: gunwale_requests_total{job="gunwale", kind="Ingress", namespace="shop", name="often", code="200"}
        values: 0+540x30
      - series: gunwale_requests_total{job="gunwale", kind="Ingress", namespace="shop", name="often", code="503"}
        values: 0+60x30
      - series: gunwale_server_errors_total{job="gunwale", kind="Ingress", namespace="shop", name="often"}
        values: 0+60x30
      - {series: 'gunwale_requests_total{job="gunwale", name="seldom"}', values: 0+6000x30}
      - {series: 'gunwale_server_errors_total{job="gunwale", name="seldom"}', values: 0+60x30}
      - {series: 'gunwale_requests_total{job="gunwale", name="idle"}', values: 0+1x30}
      - {series: 'gunwale_server_errors_total{job="gunwale", name="idle"}', values: 0+1x30}
      - series: gunwale_request_failures_total{job="gunwale", kind="Ingress", namespace="shop", name="web", backend="shop/web:80", reason="no_endpoint"}
        values: 0+60x30
      - {series: 'gunwale_request_failures_total{job="gunwale", reason="no_route"}', values: 0+60x30}
    alert_rule_test:
      - alertname: GunwaleServerErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: gunwale, kind: Ingress, namespace: shop, name: often}
            exp_annotations: {summary: Ingress shop/often fails 10% of its requests.}
      - alertname: GunwaleNoEndpoints
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: gunwale, kind: Ingress, namespace: shop, name: web, backend: "shop/web:80"}
            exp_annotations: {summary: "Ingress shop/web finds no ready pod for shop/web:80."}

  - name: a quiet route whose auth server is down, and a busy route that seldom fails
    interval: 1m
    input_series:
      - {series: 'gunwale_requests_total{job="gunwale", kind="Ingress", namespace="shop", name="quiet"}', values: 0+1x30}
      - series: gunwale_request_failures_total{job="gunwale", kind="Ingress", namespace="shop", name="quiet", reason="auth_failed"}
        values: 0+1x30
      - {series: 'gunwale_requests_total{job="gunwale", name="busy"}', values: 0+600x30}
      - {series: 'gunwale_request_failures_total{job="gunwale", name="busy", reason="connect_failed"}', values: 0+6x30}
      - {series: 'gunwale_request_failures_total{job="gunwale", name="busy", reason="unauthorized"}', values: 0+500x30}
    alert_rule_test:
      - alertname: GunwaleRouteFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: gunwale, kind: Ingress, namespace: shop, name: quiet}
            exp_annotations:
              summary: Ingress shop/quiet gets no response from its backend or its auth server.
              description: Its Events give the cause.

  - name: a backend without endpoints, one that recovers, and one that a single replica sees as empty
    interval: 1m
    input_series:
      - {series: 'gunwale_ready_endpoints{job="gunwale", instance="a", namespace="shop", backend="shop/web:80"}', values: 0x30}
      - {series: 'gunwale_ready_endpoints{job="gunwale", instance="b", namespace="shop", backend="shop/web:80"}', values: 0x30}
      - {series: 'gunwale_ready_endpoints{job="gunwale", instance="a", backend="shop/cart:80"}', values: 0x10 2x20}
      - {series: 'gunwale_ready_endpoints{job="gunwale", instance="a", backend="shop/api:80"}', values: 0x30}
      - {series: 'gunwale_ready_endpoints{job="gunwale", instance="b", backend="shop/api:80"}', values: 1x30}
    alert_rule_test:
      - {alertname: GunwaleBackendNotReady, eval_time: 10m}
      - alertname: GunwaleBackendNotReady
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: gunwale, namespace: shop, backend: "shop/web:80"}
            exp_annotations:
              summary: The backend shop/web:80 has no ready endpoint.
              description: A route uses it, so the requests of that route would fail.

  - name: a replica near its limits, one below them, and one without limits
    interval: 1m
    input_series:
      - {series: 'gunwale_memory_used_bytes{job="gunwale", instance="a"}', values: 66x30}
      - {series: 'gunwale_memory_budget_bytes{job="gunwale", instance="a"}', values: 100x30}
      - {series: 'gunwale_memory_used_bytes{job="gunwale", instance="b"}', values: 64x14 90x15}
      - {series: 'gunwale_memory_budget_bytes{job="gunwale", instance="b"}', values: 100x30}
      - {series: 'gunwale_memory_used_bytes{job="gunwale", instance="c"}', values: 90x30}
      - {series: 'gunwale_memory_budget_bytes{job="gunwale", instance="c"}', values: 0x30}
      - {series: 'gunwale_open_descriptors{job="gunwale", instance="a"}', values: 71x30}
      - {series: 'gunwale_max_descriptors{job="gunwale", instance="a"}', values: 100x30}
      - {series: 'gunwale_open_descriptors{job="gunwale", instance="b"}', values: 69x30}
      - {series: 'gunwale_max_descriptors{job="gunwale", instance="b"}', values: 100x30}
      - {series: 'gunwale_shed_total{job="gunwale", instance="a", kind="request"}', values: 0+5x30}
      - {series: 'gunwale_shed_total{job="gunwale", instance="b", kind="request"}', values: 0x14 5x15}
      - {series: 'gunwale_shed_total{job="gunwale", instance="b", kind="idle_connection"}', values: 0+5x30}
    alert_rule_test:
      - alertname: GunwaleMemoryHigh
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: gunwale, instance: a}
            exp_annotations:
              summary: Replica a uses 66% of its memory budget.
              description: Transfers are slower now, and at 75% it refuses work. Add replicas, or raise its memory limit.
      - alertname: GunwaleDescriptorsHigh
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: gunwale, instance: a}
            exp_annotations:
              summary: Replica a uses 71% of its file descriptors.
              description: Add replicas, or raise its limit on open files.
      - alertname: GunwaleOverloaded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: gunwale, instance: a}
            exp_annotations:
              summary: Replica a is overloaded, and is refusing requests.
              description: Add replicas, or raise its limits on memory and file descriptors.

  - name: losses that go on, and those that have ended
    interval: 1m
    input_series:
      - series: gunwale_refused_connections_total{job="gunwale", instance="a", reason="too_many"}
        values: 0+5x30
      - series: gunwale_refused_connections_total{job="gunwale", instance="b", reason="too_many"}
        values: 0x14 5x15
      - series: gunwale_refused_connections_total{job="gunwale", instance="b", reason="proxy_header"}
        values: 0+5x30
      - {series: 'gunwale_access_log_dropped_lines_total{job="gunwale", instance="a"}', values: 0+5x30}
      - {series: 'gunwale_access_log_dropped_lines_total{job="gunwale", instance="b"}', values: 0 5x30}
      - {series: 'gunwale_spans_total{job="gunwale", outcome="exported"}', values: 0+5x40}
      - {series: 'gunwale_spans_total{job="gunwale", outcome="failed"}', values: 0x20 5+5x20}
    alert_rule_test:
      - alertname: GunwaleConnectionLimit
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: gunwale, instance: a, reason: too_many}
            exp_annotations:
              summary: Replica a is refusing connections.
              description: Add replicas, or raise --max-connections.
      - alertname: GunwaleAccessLogDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: gunwale, instance: a}
            exp_annotations: {summary: Replica a is losing access log lines to a slow reader.}
      - {alertname: GunwaleSpansLost, eval_time: 20m}
      - alertname: GunwaleSpansLost
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: gunwale}
            exp_annotations: {summary: Spans of gunwale are not reaching the collector.}

  - name: the rate limit store is down for a long time, and for a restart
    interval: 1m
    input_series:
      - {series: 'gunwale_rate_limit_store_up{job="gunwale", instance="a"}', values: 1x5 0x20}
      - {series: 'gunwale_rate_limit_store_up{job="gunwale", instance="b"}', values: 1x13 0x2 1x10}
    alert_rule_test:
      - alertname: GunwaleRateLimitStoreDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: gunwale, instance: a}
            exp_annotations:
              summary: Replica a cannot use the rate limit store.
              description: It enforces each global limit alone. Its log has the cause.

  - name: certificates with thirty days, ten days and no time left
    interval: 1m
    input_series:
      - {series: 'gunwale_certificate_expiry_timestamp_seconds{job="gunwale", host="a.test", namespace="shop", secret="site"}', values: 2592000x30}
      - {series: 'gunwale_certificate_expiry_timestamp_seconds{job="gunwale", host="b.test", namespace="shop", secret="site"}', values: 864000x30}
      - {series: 'gunwale_certificate_expiry_timestamp_seconds{job="gunwale", host="c.test", namespace="shop", secret="site"}', values: 60x30}
    alert_rule_test:
      - alertname: GunwaleCertificateExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: gunwale, host: b.test, namespace: shop, secret: site}
            exp_annotations: {summary: The certificate of b.test in Secret shop/site expires within 14 days.}
      - alertname: GunwaleCertificateLastDay
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: gunwale, host: c.test, namespace: shop, secret: site}
            exp_annotations: {summary: "The certificate of c.test in Secret shop/site expires within a day, or has expired."}
