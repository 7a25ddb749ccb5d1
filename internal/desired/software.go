package desired

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func (o *object) readSoftware(spec v1alpha1.Software) {
	add := func(at *field.Path, part v1alpha1.SoftwareState) { o.set(at, v1alpha1.NodeState{SoftwareState: part}) }
	for i, r := range spec.Repositories {
		at := specPath.Child("repositories").Index(i)
		add(at, v1alpha1.SoftwareState{Repositories: []v1alpha1.Repository{o.readRepository(at, r)}})
	}
	for i, p := range spec.Packages {
		at := specPath.Child("packages").Index(i)
		add(at, v1alpha1.SoftwareState{Packages: []v1alpha1.PackageState{o.readPackage(at, p)}})
	}
	for i, c := range spec.Certificates {
		at := specPath.Child("certificates").Index(i)
		add(at, v1alpha1.SoftwareState{Certificates: []v1alpha1.CertificateState{o.readCertificate(at, c)}})
	}
	for i, u := range spec.Users {
		at := specPath.Child("users").Index(i)
		add(at, v1alpha1.SoftwareState{Users: []v1alpha1.UserState{o.readUser(at, u)}})
	}
}

func (o *object) readRepository(at *field.Path, r v1alpha1.Repository) v1alpha1.Repository {
	if slices.Equal(r.Suites, []v1alpha1.RepositoryPart{"/"}) {
		r.Suites = nil
	}
	if len(r.Suites) == 0 && len(r.Components) > 0 {
		o.refuse(at.Child("components"), "a flat repository has no components; give suites too")
	}
	for i, suite := range r.Suites {
		if folder := strings.HasSuffix(string(suite), "/"); folder && len(r.Components) > 0 {
			o.refuse(at.Child("suites").Index(i), "%s is a folder, which has no components", suite)
		} else if !folder && len(r.Components) == 0 {
			o.refuse(at.Child("suites").Index(i), "the suite %s needs components, such as main", suite)
		}
	}
	if r.Key != "" {
		var err error
		if r.Key, err = cleanRepositoryKey(r.Key); err != nil {
			o.refuse(at.Child("key"), "%v", err)
		}
	}
	return r
}

// cleanRepositoryKey returns armored public keys as one block with no headers, which every release
// of apt and rpm reads.
func cleanRepositoryKey(text string) (string, error) {
	const blockType = "PGP PUBLIC KEY BLOCK"
	const begin = "-----BEGIN " + blockType
	if strings.Contains(text, "PRIVATE KEY") {
		return "", errors.New("holds a private key; give the public key alone")
	}
	blocks := strings.Split(text, begin)[1:]
	if len(blocks) == 0 {
		return "", errors.New("must be the key itself, as gpg --armor --export prints it")
	}
	var clean strings.Builder
	w, err := armor.Encode(&clean, blockType, nil)
	if err != nil {
		return "", err
	}
	for _, text := range blocks {
		var packets bytes.Buffer
		block, err := armor.Decode(strings.NewReader(begin + text))
		if err == nil {
			_, err = packets.ReadFrom(block.Body)
		}
		if err != nil || packets.Len() == 0 || !strings.Contains(text, "-----END "+blockType) {
			return "", errors.New("is damaged; keep its lines as they are, after \"key: |\"")
		}
		if _, err := packets.WriteTo(w); err != nil {
			return "", err
		}
	}
	err = w.Close()
	return clean.String() + "\n", err
}

func (o *object) readPackage(at *field.Path, p v1alpha1.Package) v1alpha1.PackageState {
	state := v1alpha1.PackageState{Name: p.Name, Keep: p.OnRemove == v1alpha1.KeepOnRemove, OnChange: canonicalOnChange(p.OnChange)}
	if on := state.OnChange; on != nil && slices.ContainsFunc(on.Restart, func(u v1alpha1.UnitName) bool { return slices.Contains(Components, string(u)) }) {
		o.refuse(at.Child("onchange", "restart"), "a package can restart units, but no component of the control plane")
	}
	if state.Absent = p.State == "absent"; state.Absent {
		return state
	}
	if p.Version != "" && !strings.ContainsAny(p.Version, "0123456789") {
		o.refuseNew(at.Child("version"), "%s is no version; give one such as 1.34.3, or delete the line to take any", p.Version)
	}
	state.Version, state.Lock = p.Version, p.SetLock
	if c := p.AdHocCmd; c != nil {
		command := func(text string, mustSucceed *bool) v1alpha1.InstallCommand {
			return v1alpha1.InstallCommand{Command: text, MayFail: text != "" && mustSucceed != nil && !*mustSucceed}
		}
		state.PreInstall, state.PostInstall = command(c.PreInstall, c.PreInstallMustSucceed), command(c.PostInstall, c.PostInstallMustSucceed)
	}
	return state
}

func (o *object) readCertificate(at *field.Path, c v1alpha1.Certificate) v1alpha1.CertificateState {
	state := v1alpha1.CertificateState{Name: strings.TrimSuffix(c.Name, ".crt") + ".crt", Absent: c.Exist != nil && !*c.Exist}
	if c.PEM != "" {
		certs, err := ParseCertificates([]byte(c.PEM))
		if err != nil {
			o.refuse(at.Child("pem"), "%v", err)
		} else if !state.Absent {
			state.PEM = EncodeCertificates(certs)
		}
	} else if !state.Absent {
		state.URL, state.SHA256 = c.URL, strings.ToLower(strings.ReplaceAll(c.SHA256, ":", ""))
	}
	if command := FingerprintCommand(state.URL); command != "" && state.SHA256 == "" {
		o.refuseNew(at.Child("url"), "the nodes would trust whoever answers; add sha256, which this prints on a network that you trust: %s", command)
	}
	return state
}

// ParseCertificates reads a PEM or DER file that must hold certificates and nothing else but comments.
func ParseCertificates(data []byte) ([]*x509.Certificate, error) {
	if bytes.Contains(data, []byte("PRIVATE KEY-----")) {
		return nil, errors.New("holds a private key; give the certificate alone")
	}
	blocks := bytes.Count(data, []byte("-----BEGIN "))
	if blocks == 0 {
		if certs, err := x509.ParseCertificates(data); err == nil && len(certs) > 0 {
			return certs, nil
		}
		return nil, errors.New("holds no certificate")
	}
	var certs []*x509.Certificate
	for block, rest := pem.Decode(bytes.TrimPrefix(data, []byte("\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			return nil, fmt.Errorf("holds a %s, which is no certificate", block.Type)
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d: %w", len(certs)+1, err)
		}
		certs = append(certs, cert)
	}
	if len(certs) < blocks {
		return nil, errors.New("has a damaged PEM block; in YAML, keep its lines as they are, after \"pem: |\"")
	}
	return certs, nil
}

// EncodeCertificates returns the PEM file of certificates.
func EncodeCertificates(certs []*x509.Certificate) string {
	var text []byte
	for _, cert := range certs {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return string(text)
}

// Fingerprint returns the SHA-256 of a certificate, as its pin is written.
func Fingerprint(cert *x509.Certificate) string { return fmt.Sprintf("%x", sha256.Sum256(cert.Raw)) }

func (o *object) readUser(at *field.Path, u v1alpha1.User) v1alpha1.UserState {
	state := v1alpha1.UserState{Name: string(u.Username), Absent: u.Exist != nil && !*u.Exist}
	if state.Name == "root" && (state.Absent || u.UID != 0) {
		o.refuse(at, "root cannot be deleted or given another uid")
	}
	if state.Absent {
		return state
	}
	state.UID, state.Group, state.Shell = u.UID, string(u.Group), string(u.Shell)
	if u.Home != "" {
		state.Home = path.Clean(string(u.Home))
	}
	for _, group := range u.Groups {
		state.Groups = append(state.Groups, string(group))
	}
	for i, key := range u.SSHKeys {
		line := strings.TrimSpace(string(key))
		switch _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); {
		case strings.Contains(line, "PRIVATE KEY-----"):
			o.refuse(at.Child("sshkeys").Index(i), "is a private key; give the public one")
		case strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }):
			o.refuse(at.Child("sshkeys").Index(i), "must be one line; give each key an entry of its own")
		case err != nil:
			o.refuse(at.Child("sshkeys").Index(i), "is no public key such as \"ssh-ed25519 AAAA...\"")
		}
		state.SSHKeys = append(state.SSHKeys, line)
	}
	slices.Sort(state.Groups)
	slices.Sort(state.SSHKeys)
	state.Groups, state.SSHKeys = slices.Compact(state.Groups), slices.Compact(state.SSHKeys)
	return state
}

// AptSuites returns a repository's suites and components as apt's lists.
func AptSuites(r v1alpha1.Repository) (suites, components string) {
	list := func(parts []v1alpha1.RepositoryPart) string { return strings.Trim(fmt.Sprint(parts), "[]") }
	return cmp.Or(list(r.Suites), "/"), list(r.Components)
}
