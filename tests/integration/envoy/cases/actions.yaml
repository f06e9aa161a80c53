admin: {address: {socket_address: {address: 127.0.0.1, port_value: 0}}}
static_resources:
  listeners:
  - name: actions
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: actions
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: actions
          http_filters:
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - match: {prefix: /strip/}
                route: {cluster: app, prefix_rewrite: /}
              - match: {path: /one}
                route: {cluster: app, prefix_rewrite: /two, timeout: 2.5s}
              - match: {safe_regex: {regex: /whole.*}}
                route: {cluster: app, prefix_rewrite: /new, timeout: 0s}
              - match: {prefix: /swap}
                route: {cluster: app, regex_rewrite: {pattern: {regex: '([a-z])-([0-9])'}, substitution: '\2$\1x'}}
              - match: {prefix: /host}
                route: {cluster: app, host_rewrite_literal: 'new.test:81'}
              - match: {prefix: /auto}
                route: {cluster: named, auto_host_rewrite: true}
              - match: {prefix: /https}
                redirect: {https_redirect: true}
              - match: {prefix: /moved}
                redirect: {host_redirect: new.test, prefix_rewrite: /to, response_code: FOUND}
              - match: {prefix: /port}
                redirect: {port_redirect: 444, path_redirect: /p, strip_query: true, response_code: permanent_redirect}
              - match: {prefix: /query}
                redirect: {scheme_redirect: http, path_redirect: '/p?own'}
              - match: {prefix: /re}
                redirect: {regex_rewrite: {pattern: {regex: '^/re(.*)'}, substitution: '/x\1'}}
              - match: {path: /empty}
                direct_response: {status: 204}
              - match: {path: /json}
                direct_response: {status: 418, body: {inline_bytes: e30=}}
                response_headers_to_add: [{header: {key: content-type, value: application/json}}]
              - match: {path: /slow}
                route: {cluster: silent, timeout: 0.05s}
              - match: {path: /idle}
                route: {cluster: silent, idle_timeout: 0.05s}
              - match: {path: /cut}
                route: {cluster: hangs-up}
              - match: {path: /none}
                route: {cluster: empty}
              - match: {path: /ws}
                route: {cluster: app, upgrade_configs: [{upgrade_type: WebSocket}]}
  - name: secure
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: secure
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: secure
          http_filters:
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              require_tls: ALL
              routes:
              - {match: {prefix: /}, route: {cluster: app}}
  - name: bytes
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: bytes
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
          stat_prefix: bytes
          weighted_clusters: {clusters: [{name: app, weight: 1}]}
  clusters:
  - name: app
    load_assignment:
      cluster_name: app
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: $APP}}}}]}]
  - name: named
    load_assignment:
      cluster_name: named
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: localhost, port_value: $APP}}}}]}]
    type: STRICT_DNS
    dns_lookup_family: V4_ONLY
  - name: silent
    load_assignment:
      cluster_name: silent
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: $SILENT}}}}]}]
  - name: hangs-up
    load_assignment:
      cluster_name: hangs-up
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: $HANGS_UP}}}}]}]
  - name: empty
