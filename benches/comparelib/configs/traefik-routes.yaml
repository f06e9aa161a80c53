http:
  routers:
    plain:
      entryPoints: [http]
      rule: &rule Host(`@host@`) && (PathPrefix(`@prefix@/`) || Path(`@prefix@`))
      service: app
    secure:
      entryPoints: [https]
      rule: *rule
      service: app
      tls: {}
  services:
    app:
      loadBalancer:
        servers:
          - url: "@upstream_scheme@://@loopback@:@backend_port@"
tls:
  certificates:
    - certFile: "@chain@"
      keyFile: "@key@"
  options:
    default:
      minVersion: VersionTLS13
      curvePreferences: [X25519]
