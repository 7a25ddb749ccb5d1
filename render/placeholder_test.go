package render_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/render"
)

const (
	lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a214614ab2935c943f9e0ff69d22eadbb8f32b1258daaa5e2ca24d17e2393\nsize 12345\n"
	sopsValue  = "ENC[AES256_GCM,data:p673w+/=,iv:YY0rSb4=,tag:UQ4Yg0==,type:str]"
)

func fromFile(content string) files {
	return only(item("files: [{path: /a, from: {file: f}}]")).with("f", content)
}

func TestAFileThatStandsInForItsContentIsRefusedWithTheCause(t *testing.T) {
	var builder render.Builder
	defer builder.Close()
	for _, c := range []struct{ content, cause string }{
		{lfsPointer, "Git LFS pointer"},
		{"\ufeff" + strings.ReplaceAll(lfsPointer, "\n", "\r\n"), "Git LFS pointer"},
		{"\x00GITCRYPT\x00\x9c\x01\xff", "git-crypt"},
		{"a: " + sopsValue + "\nsops:\n    mac: " + sopsValue + "\n", "SOPS"},
		{"a_unencrypted: b\r\nsops:\r\n  mac: '" + sopsValue + "'\r\n", "SOPS"},
		{`{"data":"` + sopsValue + `","sops":{"mac":"` + sopsValue + `"}}`, "SOPS"},
		{"A=" + sopsValue + "\nsops_mac=" + sopsValue + "\n", "SOPS"},
		{"[sops]\nmac          = " + sopsValue + "\n", "SOPS"},

		{"A pointer looks like this:\n" + lfsPointer, ""},
		{"head -c 9 | grep GITCRYPT\n", ""},
		{"grep -q 'mac: ENC[AES256_GCM,' $1\n", ""},
		{"sops:\n  mac: 02:00:00:00:00:01\n", ""},
	} {
		result, err := builder.Build(t.Context(), fromFile(c.content).fs(), ".")
		if err != nil {
			t.Fatalf("%q: %v", c.content, err)
		}
		switch err := result.Refused(); {
		case c.cause == "" && err != nil:
			t.Errorf("%q: %v", c.content, err)
		case c.cause != "" && !strings.Contains(fmt.Sprint(err), c.cause):
			t.Errorf("%q: got %v, want a refusal that names %s", c.content, err, c.cause)
		}
	}
}

func TestAPinThatAPointerMissesNamesTheCause(t *testing.T) {
	pinned := item(fmt.Sprintf("files: [{path: /a, from: {file: f, sha256: %x}}]", sha256.Sum256([]byte("real"))))
	refused(t, only(pinned).with("f", lfsPointer).fs(), ".", render.Options{}, "from.file: f is a Git LFS pointer")
}

func TestACommitMayGoBackToCiphertextButNotOnToOther(t *testing.T) {
	var builder render.Builder
	defer builder.Close()
	history := slices.Values([]render.Past{{Files: fromFile("\x00GITCRYPT\x00second").fs()}, {Files: fromFile("\x00GITCRYPT\x00first").fs()}})
	for content, want := range map[string]error{"\x00GITCRYPT\x00first": nil, "\x00GITCRYPT\x00third": render.ErrInvalid} {
		next, err := builder.Build(t.Context(), fromFile(content).fs(), ".")
		if err != nil {
			t.Fatal(err)
		}
		if err := builder.Admit(t.Context(), next, ".", history); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", content, err, want)
		}
	}
}
