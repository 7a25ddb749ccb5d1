//go:build vm

package vm

import "testing"

func TestMain(m *testing.M) { Main(m) }
