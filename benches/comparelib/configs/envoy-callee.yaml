# Envoy as the called sidecar: HTTP/2 with mutual TLS in, plain HTTP/1.1 out.
# Statistics and circuit breakers are off, as Envoy advises for benchmarks.
stats_config:
  stats_matcher:
    reject_all: true
static_resources:
  listeners:
    - address:
        socket_address: {address: "@loopback@", port_value: @https_port@}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: inbound
                forward_client_cert_details: SANITIZE_SET
                set_current_client_cert_details: {subject: true, uri: true, dns: true}
                route_config:
                  virtual_hosts:
                    - name: app
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: app}
                http_filters:
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                      dynamic_stats: false
                      suppress_envoy_headers: true
          transport_socket:
            name: envoy.transport_sockets.tls
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
              require_client_certificate: true
              common_tls_context:
                alpn_protocols: [h2, http/1.1]
                tls_certificates:
                  - certificate_chain: {filename: "@chain@"}
                    private_key: {filename: "@key@"}
                validation_context:
                  trusted_ca: {filename: "@ca@"}
  clusters:
    - name: app
      circuit_breakers:
        thresholds:
          - {max_connections: 1000000, max_pending_requests: 1000000, max_requests: 1000000}
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: "@loopback@", port_value: @backend_port@}
