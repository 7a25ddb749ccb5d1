package gittest

import (
	"strings"
	"testing"
	"time"
)

func TestSignedCommitsReachTheRemote(t *testing.T) {
	repo, remote := NewRepo(t), NewRemote(t)
	past := repo.At(time.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC))
	for armor, signer := range map[string]*Signer{"BEGIN SSH": NewSSHSigner(t, "ana"), "BEGIN PGP": NewPGPSigner(t, "ben")} {
		hash := past.Commit(signer, "change")
		if raw := repo.Git("cat-file", "commit", hash); !strings.Contains(raw, armor) || !strings.Contains(raw, " 1609459200 ") {
			t.Errorf("commit lacks %q or its date:\n%s", armor, raw)
		}
	}
	repo.Push(remote)
	remote.Stop()
	if repo.Command("ls-remote", remote.URL).Run() == nil {
		t.Error("a stopped remote answered")
	}
	remote.Start()
	if refs := repo.Git("ls-remote", remote.URL); !strings.Contains(refs, repo.Head()) {
		t.Errorf("the remote lacks %s: %s", repo.Head(), refs)
	}
}
