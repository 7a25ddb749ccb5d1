package trust_test

import (
	"slices"
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
	"github.com/nodeseal/nodeseal/source/trust"
)

// withLapsedKey runs a test for each kind of key that ends in 2022.
func withLapsedKey(t *testing.T, test func(m *team, old *gittest.Signer)) {
	t.Run("OpenPGP", func(t *testing.T) {
		m, old := newTeam(t), gittest.NewPGPSigner(t, "old", "ed25519", "sign", "20220101T000000")
		m.trustAlso(old)
		test(m, old)
	})
	t.Run("OpenPGP subkey", func(t *testing.T) {
		m, old := newTeam(t), gittest.NewPGPSigner(t, "old", "ed25519", "cert")
		old.GPG("--faked-system-time", "20200101T000000!", "--quick-add-key", old.Fingerprint, "ed25519", "sign", "20220101T000000")
		old.Export()
		m.trustAlso(old)
		test(m, old)
	})
	t.Run("SSH", func(t *testing.T) {
		m, old := newTeam(t), gittest.NewSSHSigner(t, "old")
		m.keys["allowed_signers"] = append([]byte(`old valid-before="20220101" `), old.Public...)
		test(m, old)
	})
}

func TestOldCommitsOutliveTheirKeys(t *testing.T) {
	withLapsedKey(t, func(m *team, old *gittest.Signer) {
		m.on(day(2021, 1, 1)).edit(old)
		m.on(day(2023, 1, 1)).edit(m.ana)
		m.wantTrusted()
	})
}

func TestALapsedKeyDeploysNothing(t *testing.T) {
	withLapsedKey(t, func(m *team, old *gittest.Signer) {
		backdated := m.on(day(2021, 1, 1)).edit(old)
		m.now = day(2021, 12, 31)
		if v := m.wantTrusted(); !slices.Equal(v.Expiring, []trust.Expiry{{Person: "old", Fingerprint: old.Fingerprint, At: day(2022, 1, 1)}}) {
			m.t.Errorf("expiring = %v", v.Expiring)
		}
		m.now = time.Time{}
		for _, m.policy.Mode = range []trust.Mode{trust.ModeHead, trust.ModeHistory} {
			if v := m.wantRefused(backdated, trust.ReasonKeyExpired, "expired on 2022-01-01", m.root); v.Expiring != nil {
				m.t.Errorf("a lapsed key is still in force: %v", v.Expiring)
			}
		}
		m.As(old).Git("tag", "-m", "Release", "v1")
		m.policy.Mode = trust.ModeTag
		m.wantRefused(backdated, trust.ReasonKeyExpired, "expired on 2022-01-01", m.root)
		m.policy.Mode = trust.ModeHistory

		// Nor through a merge, on either side.
		honest := m.feature(m.root, m.ana)
		m.wantRefused(m.merge(nil, honest), trust.ReasonKeyExpired, "nodeseal approve", m.root)
		m.Git("checkout", "-q", honest)
		m.wantRefused(m.merge(nil, backdated), trust.ReasonKeyExpired, "nodeseal approve", honest)
		m.approve(m.ana)
		m.wantTrusted()
	})
}

func TestALaterSignatureEndsBackdating(t *testing.T) {
	withLapsedKey(t, func(m *team, old *gittest.Signer) {
		m.on(day(2023, 1, 1)).edit(m.ana)
		later := m.on(day(2021, 1, 1)).edit(m.ana) // the latest time is an ancestor's
		aside := m.feature(m.root, old)
		for _, m.since = range []string{m.root, later} {
			m.Git("checkout", "-q", later)
			backdated := m.edit(old)
			m.edit(m.ana)
			m.wantRefused(backdated, trust.ReasonKeyExpired, "expired", later)

			m.Git("checkout", "-q", later)
			m.merge(nil, aside)
			m.edit(m.ana)
			m.wantRefused(aside, trust.ReasonKeyExpired, "expired", later)

			m.Git("checkout", "-q", later)
			unsigned := m.edit(nil)
			m.pull(1, m.branch(unsigned, func() { m.approve(old, unsigned) }))
			m.edit(m.ana)
			m.wantRefused(unsigned, trust.ReasonUnsigned, "not signed", later)
		}
		// The anchor's time counts even where it is no ancestor.
		m.Git("checkout", "-q", aside)
		m.merge(nil, later)
		m.edit(m.ana)
		m.wantRefused(aside, trust.ReasonKeyExpired, "expired", later)
	})
}

func TestSigningTimesAreCappedAtNow(t *testing.T) {
	withLapsedKey(t, func(m *team, old *gittest.Signer) {
		m.now = day(2021, 1, 1)
		m.on(day(2030, 1, 1)).edit(m.ana)
		m.on(day(2021, 6, 1)).edit(old)
		m.wantTrusted()
	})
}

func TestValidAfter(t *testing.T) {
	m := newTeam(t)
	m.keys = map[string][]byte{"allowed_signers": append([]byte(`ana valid-after="202201011200Z" `), m.ana.Public...)}
	m.wantRefused(m.on(day(2022, 1, 1)).edit(m.ana), trust.ReasonKeyNotAllowed, "not valid before 2022-01-01 12:00 UTC", m.root)
	m.Git("checkout", "-q", m.root)
	postdated := m.on(day(2022, 1, 2)).edit(m.ana)
	m.wantTrusted()
	m.now = day(2021, 1, 1)
	m.wantRefused(postdated, trust.ReasonKeyNotAllowed, "not valid before", m.root)
}

func TestTheNewestCopyOfAKeySetsItsExpiry(t *testing.T) {
	m, cem := newTeam(t), gittest.NewPGPSigner(t, "cem", "ed25519", "sign", "20220101T000000")
	m.keys["a.asc"], m.keys["z.asc"] = cem.Public, cem.Public
	tip := m.on(day(2021, 1, 1)).edit(cem)
	cem.GPG("--faked-system-time", "20210601T000000!", "--quick-set-expire", cem.Fingerprint, "never")
	cem.Export()
	m.keys["m.asc"] = cem.Public
	m.wantTrusted()
	cem.GPG("--faked-system-time", "20210701T000000!", "--quick-set-expire", cem.Fingerprint, "20230101T000000")
	cem.Export()
	m.keys["b.asc"] = cem.Public
	m.wantRefused(tip, trust.ReasonKeyExpired, "2023-01-01", m.root)
}
