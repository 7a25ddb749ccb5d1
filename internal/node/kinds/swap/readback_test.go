package swap_test

import (
	"testing"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/swap"
)

func TestTheKernelTellsWhetherItSwaps(t *testing.T) {
	for _, c := range []struct {
		areas, found    string
		wanted, inForce bool
	}{
		{areas: "", found: "false", wanted: false, inForce: true},
		{areas: "", found: "false", wanted: true, inForce: false},
		{areas: "/dev/zram0 partition 9 0 5\n", found: "true, on /dev/zram0", wanted: false, inForce: false},
		{areas: "/dev/zram0 partition 9 0 5\n", found: "true, on /dev/zram0", wanted: true, inForce: true},
	} {
		h := swapping(t, "0")
		h.Write("/proc/swaps", heading+c.areas)
		got, err := swap.ReadBack(t.Context(), h.Open().Machine, enabled(c.wanted), draft.Owned{})
		if err != nil || len(got) != 1 || got[0].InForce != c.inForce || got[0].Found != c.found {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
	}
}
