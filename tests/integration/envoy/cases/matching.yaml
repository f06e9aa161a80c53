admin: {address: {socket_address: {address: 127.0.0.1, port_value: 0}}}
static_resources:
  listeners:
  - name: paths
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: paths
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: paths
          http_filters:
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - match: {path: /exact}
                direct_response: {status: 200, body: {inline_string: exact}}
              - match: {prefix: /pre}
                direct_response: {status: 200, body: {inline_string: prefix}}
              - match: {prefix: /prefer}
                direct_response: {status: 200, body: {inline_string: shadowed}}
              - match: {path_separated_prefix: /seg}
                direct_response: {status: 200, body: {inline_string: segments}}
              - match: {prefix: /Any, case_sensitive: false}
                direct_response: {status: 200, body: {inline_string: any-case}}
              - match: {path_separated_prefix: /Loose, case_sensitive: false}
                direct_response: {status: 200, body: {inline_string: loose}}
              - match: {safe_regex: {regex: '/n/[0-9]+|/alt'}}
                direct_response: {status: 200, body: {inline_string: regex}}
              - match: {path: /h, headers: [{name: a, string_match: {exact: '1,2'}}]}
                direct_response: {status: 200, body: {inline_string: joined}}
              - match: {path: /h, headers: [{name: a, string_match: {prefix: AB, ignore_case: true}}, {name: b, present_match: false}]}
                direct_response: {status: 200, body: {inline_string: both}}
              - match: {path: /h, headers: [{name: a, string_match: {safe_regex: {regex: 'x.z'}}}]}
                direct_response: {status: 200, body: {inline_string: header-regex}}
              - match: {path: /h, headers: [{name: c, string_match: {suffix: z}, invert_match: true}]}
                direct_response: {status: 200, body: {inline_string: inverted}}
              - match: {path: /h, headers: [{name: d}]}
                direct_response: {status: 200, body: {inline_string: present}}
              - match: {path: /m, headers: [{name: ':method', string_match: {safe_regex: {regex: PUT|POST}}}]}
                direct_response: {status: 200, body: {inline_string: method}}
              - match: {path: /m, headers: [{name: ':authority', string_match: {contains: 'p:1'}}]}
                direct_response: {status: 200, body: {inline_string: authority}}
              - match: {path: /m, headers: [{name: x-envoy-internal}]}
                direct_response: {status: 200, body: {inline_string: internal}}
              - match: {path: /q, query_parameters: [{name: a, string_match: {exact: 'b c'}}]}
                direct_response: {status: 200, body: {inline_string: decoded}}
              - match: {path: /q, query_parameters: [{name: a, string_match: {exact: 'b%20c'}}]}
                direct_response: {status: 200, body: {inline_string: raw}}
              - match: {path: /q, query_parameters: [{name: f, present_match: true}]}
                direct_response: {status: 200, body: {inline_string: flag}}
              - match: {safe_regex: {regex: '/w/[\w-.]{8,12}/\d+'}}
                direct_response: {status: 200, body: {inline_string: re2}}
              - match: {safe_regex: {regex: '/b/{id}/x{2}'}}
                direct_response: {status: 200, body: {inline_string: re2}}
              - match: {safe_regex: {regex: '/c/[a&&b]'}}
                direct_response: {status: 200, body: {inline_string: re2}}
              - match: {safe_regex: {regex: '/d/[+--]'}}
                direct_response: {status: 200, body: {inline_string: re2}}
              - match: {safe_regex: {regex: '/k/[][[:digit:]\x41-\x43]+\Q.*\E\b\w'}}
                direct_response: {status: 200, body: {inline_string: re2}}
              - match: {path: /m, headers: [{name: ':authority', string_match: {safe_regex: {regex: Big.test}}}]}
                direct_response: {status: 200, body: {inline_string: capital}}
              - match: {path: /g, grpc: {}, headers: [{name: content-type, present_match: true, invert_match: true}]}
                direct_response: {status: 200, body: {inline_string: never}}
  - name: hosts
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: hosts
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: hosts
          http_filters:
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          route_config:
            virtual_hosts:
            - name: any
              domains: ["*"]
              routes:
              - match: {prefix: /}
                direct_response: {status: 200, body: {inline_string: any}}
            - name: start
              domains: ["shop.*"]
              routes:
              - match: {prefix: /}
                direct_response: {status: 200, body: {inline_string: start}}
            - name: suffix
              domains: ["*.test"]
              routes:
              - match: {prefix: /}
                direct_response: {status: 200, body: {inline_string: suffix}}
            - name: longer
              domains: ["*-api.shop.test", "*.port.test:81"]
              routes:
              - match: {path: /}
                direct_response: {status: 200, body: {inline_string: longer}}
            - name: exact
              domains: [Shop.test, "shop.test:81"]
              routes:
              - match: {path: /}
                direct_response: {status: 200, body: {inline_string: exact}}
  - name: normal
    address: {socket_address: {address: 127.0.0.1, port_value: 0}}
    filter_chains:
    - filters:
      - name: normal
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: normal
          http_filters:
          - name: router
            typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          normalize_path: true
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - match: {prefix: /admin}
                direct_response: {status: 200, body: {inline_string: admin}}
              - {match: {prefix: /}, route: {cluster: app}}
  clusters:
  - name: app
    load_assignment:
      cluster_name: app
      endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: $APP}}}}]}]
