package transaction_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// downloads serves each of contents under its index, and counts the requests.
func downloads(t *testing.T, contents ...string) (at func(path string, i int) state, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	mux := http.NewServeMux()
	for i, content := range contents {
		mux.HandleFunc(fmt.Sprintf("/%d", i), func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			fmt.Fprint(w, content)
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return func(path string, i int) state {
		return state{Files: files{{
			Path: path, Kind: v1alpha1.FileContent, URL: fmt.Sprintf("%s/%d", server.URL, i),
			SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(contents[i]))),
		}}}
	}, requests
}

func (f folder) stores(want int) {
	f.Helper()
	if blobs, _ := os.ReadDir(f.at("/var/lib/nodeseal/store")); len(blobs) != want {
		f.Errorf("the store holds %v, want %d blobs", blobs, want)
	}
}

func TestADownloadReplacesALargeFileIsRepairedAndIsUndone(t *testing.T) {
	large := func(s string) string { return strings.Repeat(s, hostfs.MaxContent+1) }
	at, requests := downloads(t, large("b"), "small")
	f := newFolder(t, "/bin/runc", large("a"))
	original := f.tree()

	f.apply(at("/bin/runc", 0))
	f.write("/bin/runc", "damaged")
	f.apply(at("/bin/runc", 0))
	if f.read("/bin/runc") != large("b") || requests.Load() != 1 {
		t.Errorf("after %d requests the file has %d bytes", requests.Load(), len(f.read("/bin/runc")))
	}
	if journal := f.read("/var/lib/nodeseal/journal.json"); len(journal) > 10_000 {
		t.Errorf("the journal has %d bytes", len(journal))
	}
	f.apply(at("/bin/runc", 1))
	f.has("/bin/runc", "small")
	f.apply(at("/bin/runc", 1))
	f.stores(3)
	if f.apply(at("/bin/runc", 0)); requests.Load() != 2 {
		t.Errorf("a revert has downloaded again: %d requests", requests.Load())
	}
	f.apply(state{})
	f.is(original)
	f.stores(0)
}

func TestAFileThatMatchesIsNotDownloadedAndItsOriginalOutlastsDamage(t *testing.T) {
	content := strings.Repeat("a", hostfs.MaxContent+1)
	at, requests := downloads(t, content)
	f := newFolder(t, "/bin/runc", content)
	original := f.tree()
	f.apply(at("/bin/runc", 0))
	f.write("/bin/runc", "damaged")
	f.apply(state{})
	f.is(original)
	if requests.Load() != 0 {
		t.Errorf("%d downloads", requests.Load())
	}
}

func TestABadDownloadChangesNothing(t *testing.T) {
	at, _ := downloads(t, "one", "two")
	f := newFolder(t, "/bin/a", "old")
	swapped, missing := at("/bin/a", 0), at("/bin/a", 0)
	swapped.Files[0].URL = at("/bin/a", 1).Files[0].URL
	missing.Files[0].URL += "0"
	swapped.Files = append(files{file("/a", "comes first")}, swapped.Files...)
	f.refuses(swapped, "/1 for /bin/a: has the SHA-256 3fc4ccfe")
	f.refuses(missing, "404 Not Found")
	f.stores(0)
}

func TestAFileTooLargeToKeepIsNotReplaced(t *testing.T) {
	f := newFolder(t, "/big", "")
	f.must(os.Truncate(f.at("/big"), hostfs.MaxBlob+1))
	if result := f.try(state{Files: files{file("/big", "small")}}); !strings.Contains(result.Message, "/big: larger than 2 GiB") {
		t.Errorf("%s: %s", result.Outcome, result.Message)
	}
}
