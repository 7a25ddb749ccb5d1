package e2e

import "testing"

func TestAWindowWithBothDaysIsRefusedWithTheSpellingThatWorks(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1")
	f.motd("one")
	f.rollOut()

	f.motd("two")
	f.group("workers", `soak: '0', windows: [{cron: "0 2 1-7 * SAT", duration: 4h}]`)
	f.push()
	f.await(ready, "InvalidConfiguration", `"0 2 * * SAT#1"`)
	f.wantMOTD("one", "w1")

	f.group("workers", `soak: '0', windows: [{cron: "0 2 * * SAT#1", duration: 4h}]`)
	f.rollOut()
	f.wantMOTD("two", "w1")
}
