// Package gateway runs the Gateway API conformance suite. ../gateway prepares what it needs.
package gateway

import (
	"testing"

	"sigs.k8s.io/gateway-api/conformance"
)

func TestGateway(t *testing.T) {
	conformance.RunConformance(t)
}
