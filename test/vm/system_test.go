//go:build vm

package vm

import (
	"encoding/binary"
	"net"
	"strings"
	"testing"
	"time"
)

// serveTime answers NTP requests at HubIP with this machine's time, until the test ends.
func serveTime(t *testing.T) {
	conn, err := net.ListenPacket("udp4", HubIP+":123")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	go func() {
		for {
			request := make([]byte, 48)
			_, from, err := conn.ReadFrom(request)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(timeAnswer(request, time.Now()), from) // the client asks again
		}
	}()
}

// timeAnswer is that of a server of stratum 1, as RFC 5905 lays it out.
func timeAnswer(request []byte, now time.Time) []byte {
	const secondsFrom1900To1970 = 2208988800
	const version4Server, stratum, precision = 4<<3 | 4, 1, 256 - 20
	stamp := uint64(now.Unix()+secondsFrom1900To1970)<<32 | uint64(now.Nanosecond())<<32/1e9
	answer := []byte{version4Server, stratum, request[2], precision, 0, 0, 0, 0, 0, 0, 0, 0, 'L', 'O', 'C', 'L'}
	sent := binary.BigEndian.Uint64(request[40:])
	for _, field := range []uint64{stamp, sent, stamp, stamp} { // reference, origin, receive, transmit
		answer = binary.BigEndian.AppendUint64(answer, field)
	}
	return answer
}

func TestModulesSwapAndTheClockLastThroughABootAndGoAgain(t *testing.T) {
	g := StartHost(t)
	serveTime(t)
	const (
		modules = `echo "$(ls /sys/class/net | grep -c dummy) dummies"; modprobe nf_conntrack || echo "no conntrack"`
		rest    = `echo "swap [$(tail -n +2 /proc/swaps | cut -d ' ' -f 1)], zone $(date +%Z),` +
			` servers [$(timedatectl show-timesync --value --property=SystemNTPServers)]"`
		ownRest = "swap [/dev/vda2], zone UTC, servers []"

		kernelModules = `kernelmodules: [{name: dummy, autoload: true, options: numdummies=2}, {name: nf_conntrack, blacklist: true}]`
	)
	wantInForce := func() {
		t.Helper()
		g.Want(modules, "2 dummies\nno conntrack")
		g.Want(rest, "swap [], zone JST, servers [hub]")
	}
	g.Want(rest, ownRest)
	fstab := g.Run("modprobe nf_conntrack; cat /etc/fstab")

	g.Apply(Item(`{` + kernelModules + `, swap: {enabled: false}, ntp: {servers: [hub], timezone: Asia/Tokyo}}`))
	wantInForce()
	g.Reboot()
	wantInForce()

	g.Apply(Item(`{` + kernelModules + `}`))
	g.Want(rest, ownRest)
	g.Want("cat /etc/fstab", fstab)

	// A loaded module keeps its options, so these go with a new initramfs and a reboot.
	boot := g.BootID()
	g.BeginApply(Item(`{}`), "--allow=Reboot")
	g.WaitBoot(boot)
	if outcome, message := g.Outcome(); outcome != "Applied" {
		t.Errorf("%s: %s", outcome, message)
	}
	g.Want(modules, "0 dummies")
	g.Want(rest, ownRest)
}

func TestAMistypedTimeServerIsRolledBack(t *testing.T) {
	g := StartHost(t)
	serveTime(t)
	mistype := func(answered string) {
		t.Helper()
		g.Eventually(func() error { _, err := g.Try(answered); return err })
		out, err := g.TryApply(Item(`{ntp: {servers: [hib]}}`))
		if err == nil || !strings.Contains(out, "no answer from hib") {
			t.Errorf("nodeseal apply: %v", err)
		}
		g.Eventually(func() error { _, err := g.Try(answered); return err })
	}
	g.Apply(Item(`{ntp: {servers: [hub]}}`))
	mistype("timedatectl show-timesync | grep NTPMessage=")

	g.Run(`systemctl stop systemd-timesyncd; dpkg --force-depends --remove systemd-timesyncd
DEBIAN_FRONTEND=noninteractive dpkg --install /opt/debs/libedit2* /opt/debs/chrony*; systemctl start chrony`)
	g.Apply(Item(`{ntp: {servers: [hub, nowhere.invalid]}}`))
	mistype(`chronyc -c -N sources | grep '^.,.,hub,1,'`)
}

func TestAnOverrideThatNoFileOfOursShowsFailsTheChange(t *testing.T) {
	g := StartHost(t)
	wantFailure := func(spec string, texts ...string) {
		t.Helper()
		out, err := g.TryApply(Item(spec), "--allow=Reboot")
		for _, text := range texts {
			if err == nil || !strings.Contains(out, text) {
				t.Errorf("%s must fail with %q; the error is %v", spec, text, err)
			}
		}
	}
	wantFailure(`{swap: {enabled: false},
  files: [{path: /etc/tuning, content: x, onchange: {command: "swapon /dev/vda2 || true"}}]}`,
		"swap enabled", "true, on /dev/vda2")

	g.WriteFile("/etc/systemd/system/systemd-timesyncd.service.d/cloud.conf", `[Service]
ExecStartPost=+busctl call org.freedesktop.timesync1 /org/freedesktop/timesync1 org.freedesktop.timesync1.Manager \
  SetRuntimeNTPServers as 1 cloud.invalid
`)
	g.Run("systemctl daemon-reload")
	wantFailure(`{ntp: {servers: [hub]}}`, "ntp servers", "cloud.invalid", "SetRuntimeNTPServers")

	g.Run(`sed -i '2i GRUB_CMDLINE_LINUX=console=ttyS0 GRUB_CMDLINE_LINUX_DEFAULT=' /etc/grub.d/10_linux`)
	wantFailure(`{kernelargs: [transparent_hugepage=never]}`, "something else decides", "transparent_hugepage")
}

func TestALimitOnTheSystemSliceGoesWithItsReservation(t *testing.T) {
	n := StartNode(t)
	const limits = "cd /sys/fs/cgroup/system.slice; echo $(cat memory.max cpu.weight pids.max)"
	n.WriteFile("/etc/systemd/system/system.slice.d/own.conf", "[Slice]\nTasksMax=4000\n")
	n.Run("systemctl daemon-reload")
	n.Want(limits, "max 100 4000")

	n.Apply(Object("KubeletConfig", `{kubeletConfig: {
  systemReserved: {memory: 500Mi, cpu: 500m, pid: "3000"},
  systemReservedCgroup: /system.slice, enforceNodeAllocatable: [pods, system-reserved]}}`))
	n.Want(limits, "524288000 20 3000")

	n.Apply(Item(`{}`))
	n.Want(limits, "max 100 4000")
}
