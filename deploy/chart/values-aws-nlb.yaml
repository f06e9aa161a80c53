# An internet-facing AWS Network Load Balancer that sends straight to the pods, made by the AWS Load
# Balancer Controller. Not tested on AWS; see docs/install.md.
#
# Label the namespace first, so that an upgrade waits until the NLB uses each new replica:
#   kubectl label namespace gunwale elbv2.k8s.aws/pod-readiness-gate-inject=enabled

# An NLB is reported to send new connections for about two minutes after a target leaves.
drainDelaySeconds: 180
drainTimeoutSeconds: 240

service:
  type: LoadBalancer
  annotations:
    service.beta.kubernetes.io/aws-load-balancer-type: external
    service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
    service.beta.kubernetes.io/aws-load-balancer-scheme: internet-facing
    # A draining replica still accepts, so a TCP check would pass. The port is containerPorts.admin.
    service.beta.kubernetes.io/aws-load-balancer-healthcheck-protocol: http
    service.beta.kubernetes.io/aws-load-balancer-healthcheck-port: "9901"
    service.beta.kubernetes.io/aws-load-balancer-healthcheck-path: /readyz
    service.beta.kubernetes.io/aws-load-balancer-healthcheck-interval: "10"
    service.beta.kubernetes.io/aws-load-balancer-healthcheck-healthy-threshold: "2"
    service.beta.kubernetes.io/aws-load-balancer-healthcheck-unhealthy-threshold: "2"
    # The NLB must leave a replica's connections alone for the whole drain, 180 s + 240 s, whether it
    # first sees the replica as deregistered or as unhealthy.
    service.beta.kubernetes.io/aws-load-balancer-target-group-attributes: "\
      deregistration_delay.timeout_seconds=420,\
      target_health_state.unhealthy.connection_termination.enabled=false,\
      target_health_state.unhealthy.draining_interval_seconds=420,\
      preserve_client_ip.enabled=true"
