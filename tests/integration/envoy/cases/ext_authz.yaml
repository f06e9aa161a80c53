admin: {address: {socket_address: {address: 127.0.0.1, port_value: 0}}}
static_resources:
  listeners:
  - name: plain
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: http
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: plain
          http_filters:
          - name: auth
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
              http_service:
                server_uri: {uri: "http://unused.test", cluster: http-auth, timeout: 0.5s}
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - match: {prefix: /open}
                route: {cluster: app}
                typed_per_filter_config:
                  auth:
                    "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
                    disabled: true
              - {match: {prefix: /direct}, direct_response: {status: 200}}
              - {match: {prefix: /app}, route: {cluster: app, prefix_rewrite: /new}}
  - name: listed
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: http
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: listed
          http_filters:
          - name: auth
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
              http_service:
                server_uri: {uri: "http://unused.test", cluster: http-auth, timeout: 0.5s}
                path_prefix: /check
                authorization_request:
                  allowed_headers: {patterns: [{exact: cookie}, {prefix: x-my-}]}
                  headers_to_add: [{key: x-key, value: k}]
                authorization_response:
                  allowed_upstream_headers: {patterns: [{exact: x-user}, {exact: X-Asked, ignore_case: true}, {exact: x-absent}, {exact: X-Private}]}
                  allowed_upstream_headers_to_append: {patterns: [{exact: x-group}]}
                  allowed_client_headers: {patterns: [{exact: x-user}]}
                  allowed_client_headers_on_success: {patterns: [{exact: set-cookie}]}
              disallowed_headers: {patterns: [{exact: x-my-secret}]}
              with_request_body: {max_request_bytes: 8}
              status_on_error: {code: ServiceUnavailable}
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - match: {prefix: /stream}
                route: {cluster: app}
                typed_per_filter_config:
                  auth:
                    "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
                    check_settings: {disable_request_body_buffering: true}
              - {match: {prefix: /}, route: {cluster: app}}
  - name: open
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: http
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: open
          http_filters:
          - name: auth
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
              http_service:
                server_uri: {uri: "http://unused.test", cluster: http-auth, timeout: 0.5s}
              failure_mode_allow: true
              failure_mode_allow_header_add: true
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          route_config:
            virtual_hosts:
            - {name: all, domains: ["*"], routes: [{match: {prefix: /}, route: {cluster: app}}]}
  - name: grpc
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: http
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: grpc
          http_filters:
          - name: auth
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
              transport_api_version: V3
              grpc_service:
                envoy_grpc: {cluster_name: grpc-auth}
                timeout: 5s
                initial_metadata: [{key: x-key, value: k}]
              with_request_body: {max_request_bytes: 8}
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              typed_per_filter_config:
                auth:
                  "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
                  check_settings: {context_extensions: {a: host, b: host}}
              routes:
              - match: {prefix: /own}
                route: {cluster: app}
                typed_per_filter_config:
                  auth:
                    "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
                    check_settings: {context_extensions: {b: route}}
              - {match: {prefix: /}, route: {cluster: app}}
  - name: chosen
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: http
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: chosen
          http_filters:
          - name: auth
            disabled: true
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
              grpc_service:
                envoy_grpc: {cluster_name: grpc-auth, authority: auth.test}
                timeout: 5s
              allowed_headers: {patterns: [{exact: authorization}]}
              failure_mode_allow: true
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - match: {prefix: /on}
                route: {cluster: app}
                typed_per_filter_config:
                  auth:
                    "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - {match: {prefix: /}, route: {cluster: app}}
  - name: partial
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: http
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: partial
          http_filters:
          - name: auth
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
              grpc_service:
                google_grpc: {target_uri: "127.0.0.1:$GRPC_AUTH", stat_prefix: auth}
                timeout: 5s
              allowed_headers: {patterns: [{exact: authorization}]}
              with_request_body: {max_request_bytes: 4, allow_partial_message: true}
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          route_config:
            virtual_hosts:
            - {name: all, domains: ["*"], routes: [{match: {prefix: /}, route: {cluster: app}}]}
  - name: principal
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: http
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: principal
          http_filters:
          - name: auth
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
              grpc_service: {envoy_grpc: {cluster_name: grpc-auth}, timeout: 5s}
              allowed_headers: {patterns: [{exact: authorization}]}
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - {match: {prefix: /}, route: {cluster: app}}
      transport_socket:
        name: tls
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
          common_tls_context:
            tls_certificates: [{certificate_chain: {filename: $CERTS/tls.crt}, private_key: {filename: $CERTS/tls.key}}]
            validation_context: {trusted_ca: {filename: $CERTS/ca.crt}}
  - name: certificate
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: http
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: certificate
          http_filters:
          - name: auth
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
              grpc_service: {envoy_grpc: {cluster_name: grpc-auth}, timeout: 5s}
              allowed_headers: {patterns: [{exact: authorization}]}
              include_peer_certificate: true
              clear_route_cache: true
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - match: {prefix: /}
                route: {cluster: app}
                response_headers_to_add: [{header: {key: x-route, value: a}}]
      transport_socket:
        name: tls
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
          common_tls_context:
            tls_certificates: [{certificate_chain: {filename: $CERTS/tls.crt}, private_key: {filename: $CERTS/tls.key}}]
            validation_context: {trusted_ca: {filename: $CERTS/ca.crt}}
  clusters:
  - name: app
    load_assignment:
      cluster_name: app
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: $APP}}}}]}]
  - name: http-auth
    load_assignment:
      cluster_name: http-auth
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: $HTTP_AUTH}}}}]}]
  - name: grpc-auth
    http2_protocol_options: {}
    load_assignment:
      cluster_name: grpc-auth
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: $GRPC_AUTH}}}}]}]
