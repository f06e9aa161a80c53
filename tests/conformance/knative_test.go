// Package conformance runs upstream suites against Gunwale. ./run prepares what they need.
package conformance

import (
	"testing"

	"knative.dev/networking/test/conformance/ingress"
)

func TestKnative(t *testing.T) {
	ingress.RunConformance(t)
}
