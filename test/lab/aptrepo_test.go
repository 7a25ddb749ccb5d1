//go:build lab

package lab

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// An aptRepository is a signed, flat repository in the hub.
type aptRepository struct {
	URL, Key string

	lab    *Lab
	signer *openpgp.Entity
	mu     sync.Mutex
	files  map[string][]byte
}

// A deb is a package that holds /opt/NAME, with its version in it, and /usr/bin/NAME if it has a program.
type deb struct{ name, version, depends, conflicts, postinst, program string }

func newAptRepository(l *Lab) *aptRepository {
	signer, err := openpgp.NewEntity("lab", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	l.check(err)
	var key strings.Builder
	w, err := armor.Encode(&key, openpgp.PublicKeyType, nil)
	l.check(err)
	l.check(signer.Serialize(w))
	l.check(w.Close())
	r := &aptRepository{Key: key.String(), lab: l, signer: signer}
	r.URL = "http://" + l.Serve(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if content, ok := r.files[path.Base(request.URL.Path)]; ok {
			http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(content))
		} else {
			http.NotFound(w, request)
		}
	}))
	return r
}

// publish replaces all that the repository holds.
func (r *aptRepository) publish(debs ...deb) {
	files := map[string][]byte{}
	for _, d := range debs {
		name, content := d.name+"_"+d.version+"_all.deb", r.build(d)
		files[name] = content
		files["Packages"] = fmt.Appendf(files["Packages"], "%sFilename: %s\nSize: %d\nSHA256: %x\n\n", d.control(), name, len(content), sha256.Sum256(content))
	}
	var release bytes.Buffer
	w, err := clearsign.Encode(&release, r.signer.PrivateKey, nil)
	r.lab.check(err)
	fmt.Fprintf(w, "Date: %s\nSHA256:\n %x %d Packages\n", time.Now().UTC().Format(time.RFC1123), sha256.Sum256(files["Packages"]), len(files["Packages"]))
	r.lab.check(w.Close())
	files["InRelease"] = append(release.Bytes(), '\n')
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files = files
}

func (d deb) control() string {
	text := fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: lab\nDescription: a test\n", d.name, d.version)
	if d.depends != "" {
		text += "Depends: " + d.depends + "\n"
	}
	if d.conflicts != "" {
		text += "Conflicts: " + d.conflicts + "\n"
	}
	return text
}

func (r *aptRepository) build(d deb) []byte {
	archive := func(files map[string]string) []byte {
		var out bytes.Buffer
		w := tar.NewWriter(&out)
		for _, name := range slices.Sorted(maps.Keys(files)) {
			r.lab.check(w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(files[name]))}))
			_, err := w.Write([]byte(files[name]))
			r.lab.check(err)
		}
		r.lab.check(w.Close())
		return out.Bytes()
	}
	out := []byte("!<arch>\n")
	member := func(name string, content []byte) { // each has an even length, so none needs padding
		out = append(fmt.Appendf(out, "%-16s%-12d%-6d%-6d%-8d%-10d`\n", name, 0, 0, 0, 644, len(content)), content...)
	}
	member("debian-binary", []byte("2.0\n"))
	member("control.tar", archive(map[string]string{"./control": d.control(), "./postinst": "#!/bin/sh\n" + d.postinst + "\n"}))
	files := map[string]string{"./opt/" + d.name: d.version}
	if d.program != "" {
		files["./usr/bin/"+d.name] = d.program
	}
	member("data.tar", archive(files))
	return out
}
