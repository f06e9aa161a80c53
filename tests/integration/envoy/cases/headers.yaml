admin: {address: {socket_address: {address: 127.0.0.1, port_value: 0}}}
static_resources:
  listeners:
  - name: edits
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: edits
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: edits
          http_filters:
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          route_config:
            request_headers_to_add: [{header: {key: order, value: config}}]
            response_headers_to_add: [{header: {key: last, value: config}, append_action: OVERWRITE_IF_EXISTS_OR_ADD}]
            internal_only_headers: [secret]
            virtual_hosts:
            - name: all
              domains: ["*"]
              request_headers_to_add: [{header: {key: order, value: host}}]
              response_headers_to_add: [{header: {key: last, value: host}, append_action: OVERWRITE_IF_EXISTS_OR_ADD}]
              routes:
              - match: {prefix: /split}
                request_headers_to_add: [{header: {key: order, value: route}}]
                response_headers_to_add: [{header: {key: last, value: route}, append_action: OVERWRITE_IF_EXISTS_OR_ADD}]
                route:
                  weighted_clusters:
                    clusters:
                    - {name: app, weight: 0}
                    - name: app
                      weight: 3
                      host_rewrite_literal: split.test
                      request_headers_to_add: [{header: {key: order, value: cluster}}]
                      response_headers_to_add: [{header: {key: last, value: cluster}, append_action: OVERWRITE_IF_EXISTS_OR_ADD}]
              - match: {prefix: /moved}
                redirect: {path_redirect: /}
              - match: {prefix: /}
                route: {cluster: app}
                request_headers_to_remove: [gone, again]
                request_headers_to_add:
                - {header: {key: again, value: '100%%'}}
                - {header: {key: both, value: appended}}
                - {header: {key: both, value: set}, append: false}
                - {header: {key: unless, value: ours}, append_action: ADD_IF_ABSENT}
                - {header: {key: dropped, value: ''}}
                - {header: {key: kept, value: ''}, keep_empty_value: true}
                response_headers_to_remove: [echo-method]
  - name: reversed
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: reversed
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: reversed
          http_filters:
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          route_config:
            most_specific_header_mutations_wins: true
            request_headers_to_add: [{header: {key: order, value: config}}]
            response_headers_to_add: [{header: {key: last, value: config}, append_action: OVERWRITE_IF_EXISTS_OR_ADD}]
            internal_only_headers: [secret]
            virtual_hosts:
            - name: all
              domains: ["*"]
              request_headers_to_add: [{header: {key: order, value: host}}]
              response_headers_to_add: [{header: {key: last, value: host}, append_action: OVERWRITE_IF_EXISTS_OR_ADD}]
              routes:
              - match: {prefix: /split}
                request_headers_to_add: [{header: {key: order, value: route}}]
                response_headers_to_add: [{header: {key: last, value: route}, append_action: OVERWRITE_IF_EXISTS_OR_ADD}]
                route:
                  weighted_clusters:
                    clusters:
                    - {name: app, weight: 0}
                    - name: app
                      weight: 3
                      host_rewrite_literal: split.test
                      request_headers_to_add: [{header: {key: order, value: cluster}}]
                      response_headers_to_add: [{header: {key: last, value: cluster}, append_action: OVERWRITE_IF_EXISTS_OR_ADD}]
  - name: plain
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: plain
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: plain
          http_filters:
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - {match: {prefix: /}, route: {cluster: app}}
  - name: edge
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: edge
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: edge
          http_filters:
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          use_remote_address: true
          server_name: edge
          codec_type: HTTP1
          http_protocol_options: {accept_http_10: true}
          max_request_headers_kb: 1
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - {match: {prefix: /}, route: {cluster: app}}
  - name: quiet
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: quiet
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: quiet
          http_filters:
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router, suppress_envoy_headers: true}
          use_remote_address: true
          preserve_external_request_id: true
          server_header_transformation: PASS_THROUGH
          forward_client_cert_details: ALWAYS_FORWARD_ONLY
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - {match: {prefix: /}, route: {cluster: app, prefix_rewrite: /x/, host_rewrite_literal: x}}
  clusters:
  - name: app
    load_assignment:
      cluster_name: app
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: $APP}}}}]}]
