package source_test

import (
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/source"
)

func TestCredentialsCrossNoNetworkInTheClear(t *testing.T) {
	for _, c := range []struct {
		url, key string
		refused  bool
	}{
		{"http://git.invalid/a.git", "password", true},
		{" HTTP://git.invalid:8080/a.git", "bearerToken", true},
		{"http://git.invalid/a.git", "username", true},
		{"http://s3cret@git.invalid/a.git", "", true},
		{"http://localhost.invalid/a.git", "password", true},
		{"http://127.0.0.1.invalid/a.git", "password", true},
		{"http://git.invalid/a.git", "ca.crt", false},
		{"https://git.invalid/a.git", "password", false},
		{"git@git.invalid:a.git", "password", false},
		{"http://localhost:3000/a.git", "password", false},
		{"http://127.0.0.2/a.git", "password", false},
		{"http://[::1]:3000/a.git", "password", false},
	} {
		req := source.Request{URL: c.url, Credentials: map[string][]byte{c.key: []byte("s3cret")}}
		err := req.CheckCleartext()
		if (err != nil) != c.refused {
			t.Errorf("%s with %q: %v", c.url, c.key, err)
		}
		if err != nil && strings.Contains(err.Error(), "s3cret") {
			t.Errorf("the message holds the secret: %v", err)
		}
		req.InsecureHTTP = true
		if err := req.CheckCleartext(); err != nil {
			t.Errorf("%s with insecureHTTP: %v", c.url, err)
		}
	}
}
