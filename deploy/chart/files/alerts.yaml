groups:
  - name: gunwale
    rules:
      - alert: GunwaleDown
        expr: absent(up{job="gunwale"}) or max by (job) (up{job="gunwale"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} can be scraped.

      - alert: GunwaleConfigStale
        expr: gunwale_config_age_seconds{job="gunwale"} > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.instance }} is serving old routes and endpoints.
          description: It cannot read the cluster or its files, or a change is slow to compile. Its log says why.

      - alert: GunwaleObjectsRefused
        expr: max by (job, kind, namespace, name, reason) (gunwale_object_problem{job="gunwale", verdict="refused"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} is refused: {{ $labels.reason }}."
          description: Its Events and gunwale check give the cause.

      - alert: GunwaleObjectDegraded
        expr: max by (job, kind, namespace, name, reason) (gunwale_object_problem{job="gunwale", verdict="degraded"}) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} is degraded: {{ $labels.reason }}."
          description: Its Events and gunwale check give the cause.

      - alert: GunwaleServingLastGood
        expr: max by (job, input) (gunwale_last_good{job="gunwale"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.input }} is broken, and is served as it last was.
          description: A new replica may not have the last good one. gunwale check names it.

      - alert: GunwaleServerErrors
        # The floor keeps one failure on an idle route from counting as 100%.
        expr: >-
          (sum by (job, kind, namespace, name) (rate(gunwale_server_errors_total{job="gunwale"}[5m])) > 0.1)
          / sum by (job, kind, namespace, name) (rate(gunwale_requests_total{job="gunwale"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} fails
            {{ $value | humanizePercentage }} of its requests.

      - alert: GunwaleNoEndpoints
        expr: >-
          sum by (job, kind, namespace, name, backend)
          (rate(gunwale_request_failures_total{job="gunwale", reason="no_endpoint"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} finds no ready pod for {{ $labels.backend }}.

      - alert: GunwaleRouteFailing
        # Unlike GunwaleServerErrors, this fires at any rate of requests, if most of them fail.
        expr: >-
          sum by (job, kind, namespace, name) (rate(gunwale_request_failures_total{job="gunwale",
          reason=~"connect_failed|connect_timeout|backend_failed|reply_timeout|auth_failed"}[5m]))
          / sum by (job, kind, namespace, name) (rate(gunwale_requests_total{job="gunwale"}[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} gets no response from its backend or its
            auth server.
          description: Its Events give the cause.

      - alert: GunwaleBackendNotReady
        # Unlike GunwaleNoEndpoints, this needs no requests.
        expr: max by (job, namespace, backend) (gunwale_ready_endpoints{job="gunwale"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The backend {{ $labels.backend }} has no ready endpoint.
          description: A route uses it, so the requests of that route would fail.

      - alert: GunwaleOverloaded
        expr: >-
          sum by (job, instance)
          (rate(gunwale_shed_total{job="gunwale", kind!="idle_connection"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Replica {{ $labels.instance }} is overloaded, and is refusing requests.
          description: Add replicas, or raise its limits on memory and file descriptors.

      - alert: GunwaleMemoryHigh
        expr: >-
          gunwale_memory_used_bytes{job="gunwale"}
          / (gunwale_memory_budget_bytes{job="gunwale"} > 0) > 0.65
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.instance }} uses {{ $value | humanizePercentage }} of its memory budget.
          description: Transfers are slower now, and at 75% it refuses work. Add replicas, or raise its memory limit.

      - alert: GunwaleDescriptorsHigh
        expr: >-
          gunwale_open_descriptors{job="gunwale"}
          / (gunwale_max_descriptors{job="gunwale"} > 0) > 0.7
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors.
          description: Add replicas, or raise its limit on open files.

      - alert: GunwaleConnectionLimit
        expr: rate(gunwale_refused_connections_total{job="gunwale", reason="too_many"}[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Replica {{ $labels.instance }} is refusing connections.
          description: Add replicas, or raise --max-connections.

      - alert: GunwaleRateLimitStoreDown
        expr: gunwale_rate_limit_store_up{job="gunwale"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.instance }} cannot use the rate limit store.
          description: It enforces each global limit alone. Its log has the cause.

      - alert: GunwaleCertificateExpiring
        expr: >-
          min by (job, host, namespace, secret) (gunwale_certificate_expiry_timestamp_seconds{job="gunwale"}) - time()
          < 14 * 86400 >= 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate of {{ $labels.host }} in Secret {{ $labels.namespace }}/{{ $labels.secret }} expires within 14 days.

      - alert: GunwaleCertificateLastDay
        expr: >-
          min by (job, host, namespace, secret) (gunwale_certificate_expiry_timestamp_seconds{job="gunwale"}) - time()
          < 86400
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The certificate of {{ $labels.host }} in Secret {{ $labels.namespace }}/{{ $labels.secret }} expires within a day, or has expired.

      - alert: GunwaleAccessLogDropped
        expr: rate(gunwale_access_log_dropped_lines_total{job="gunwale"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.instance }} is losing access log lines to a slow reader.

      - alert: GunwaleSpansLost
        expr: sum by (job) (rate(gunwale_spans_total{job="gunwale", outcome=~"dropped|failed"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Spans of {{ $labels.job }} are not reaching the collector.
