// Package tests holds the black-box tests: the built binary, behind a real
// Envoy and in front of a real Redis.
package tests

import (
	"testing"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
