package modules

import "testing"

func TestAModulesOwnRoundingIsToldFromAnotherNumber(t *testing.T) {
	for _, c := range []struct {
		option, have string
		want         bool
	}{
		{"hashsize=1000", "1024", true},
		{"hashsize=1000", "4096", false},
		{"max_part=8", "15", true},
		{"max_part=16", "31", true},
		{"max_part=16", "15", false},
		{"queues=8", "2", false},
		{"mode=2", "3", false},
	} {
		if got := rounds(c.option, c.have); got != c.want {
			t.Errorf("rounds(%s, %s) = %t", c.option, c.have, got)
		}
	}
}
