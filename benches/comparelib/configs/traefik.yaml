# Traefik as a peer. What varies by scenario is in tuning.toml.
global:
  checkNewVersion: false
  sendAnonymousUsage: false
log:
  level: ERROR
  noColor: true
entryPoints:
  http:
    address: "@loopback@:@http_port@"
    transport: &transport
      lifeCycle:
        graceTimeOut: 1ms
  https:
    address: "@loopback@:@https_port@"
    transport: *transport
serversTransport:
  maxIdleConnsPerHost: 1024
  forwardingTimeouts:
    dialTimeout: 5s
    responseHeaderTimeout: 60s
providers:
  file:
    filename: "@routes@"
    watch: false
@fast_proxy@
