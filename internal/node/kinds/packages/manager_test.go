package packages

import (
	"slices"
	"testing"
)

func TestAVersionMayLackEpochAndRevisionButNoDigit(t *testing.T) {
	for wanted, want := range map[string]bool{
		"2:1.34.3-1.1": true, "1.34.3-1.1": true, "2:1.34.3": true, "1.34.3": true,
		"1.34": false, "1.34.3-1": false, "1:1.34.3": false, "34.3": false,
	} {
		if got := matches("2:1.34.3-1.1", wanted); got != want {
			t.Errorf("%s: got %v", wanted, got)
		}
	}
}

func TestAPluginThatDoesNotLoadIsNoCause(t *testing.T) {
	const output = "Failed loading plugin \"a\": No module named 'b'\nCache is new\nError: \n Problem: nothing provides lib\n"
	if got := cause(output, nil); got != "Error: Problem: nothing provides lib" {
		t.Errorf("got %q", got)
	}
}

func TestTablesOfBothDNFsShowWhatIsObsoleted(t *testing.T) {
	want := []effect{{"old", removes, ""}, {"a-package-with-a-long-name", installs, "2-1"}, {"lib", replaces, "2-1"}}
	for _, table := range []string{`Dependencies resolved.
================================================================================
 Package           Architecture   Version        Repository          Size
================================================================================
Installing:
 a-package-with-a-long-name
                   noarch         2-1            nodeseal-lab        6.1 k
     replacing  old.noarch 1-1
Upgrading:
 lib               noarch         2-1            nodeseal-lab        6.1 k
Skipping packages with conflicts:
(add '--best --allowerasing' to command line to force their upgrade):
 other             noarch         2-1            nodeseal-lab        6.1 k

Transaction Summary
`, `Updating and loading repositories:
 lab                   100% |   1.0 KiB/s |   1.0 KiB |  00m00s
Package                      Arch   Version Repository        Size
Installing:
 a-package-with-a-long-name  noarch 0:2-1   nodeseal-lab   0.0   B
   replacing old             noarch 0:1-1   nodeseal-lab   0.0   B
Upgrading:
 lib                         noarch 0:2-1   nodeseal-lab   0.0   B
   replacing lib             noarch 0:1-1   nodeseal-lab   0.0   B

Transaction Summary:
 Installing:         1 package
`} {
		if got := readTable(table); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v from\n%s", got, want, table)
		}
	}
}
