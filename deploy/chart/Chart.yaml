apiVersion: v2
name: gunwale
description: A Kubernetes ingress proxy in one process
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
