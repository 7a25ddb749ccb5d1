package install

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// Wishes are what a person asked for, or what their clone suggests. Whatever is empty stays as it is.
type Wishes struct {
	Name, Image     string
	URL, Path       string
	Ref             v1alpha1.GitRef
	Interval        string
	Mode, Since     string
	Threshold       int32
	KeysPath        string
	Forge           string
	Keys            map[string][]byte
	Credentials     map[string][]byte
	StatusToken     []byte
	WebhookSecret   []byte
	ReplaceLocation bool
	InsecureHTTP    *bool
}

// Present is what a cluster has already. Its zero value is a cluster with no Nodeseal.
type Present struct {
	Image  string
	Source *v1alpha1.GitSource
	// Others are the GitSources besides Source.
	Others []*v1alpha1.GitSource
	// Secrets are those of the namespace, by name.
	Secrets map[string]map[string][]byte
}

// Setup is what a cluster is to have.
type Setup struct {
	// Image is empty for that of the manifests.
	Image string
	// Source is nil for the manifests alone.
	Source *v1alpha1.GitSource
	// AlsoInsecure are the other GitSources that use plain HTTP already, and get leave to go on.
	AlsoInsecure []*v1alpha1.GitSource

	// secrets are those to write.
	secrets map[string]map[string][]byte
	present Present
}

// Decide lays wishes over what is present.
func Decide(w Wishes, present Present) (*Setup, error) {
	s := &Setup{Image: cmp.Or(w.Image, present.Image), secrets: map[string]map[string][]byte{}, present: present}
	if present.Source == nil && w.URL == "" {
		return s, nil
	}
	s.Source = cmp.Or(present.Source.DeepCopy(), &v1alpha1.GitSource{})
	s.Source.Name = cmp.Or(s.Source.Name, w.Name, "fleet")
	if problems := validation.IsDNS1123Label(s.Source.Name); present.Source == nil && len(problems) > 0 {
		return nil, fmt.Errorf("the name %q must be up to 63 lower-case letters, digits and dashes", s.Source.Name)
	}
	if err := s.locate(w); err != nil {
		return nil, err
	}
	spec := &s.Source.Spec
	spec.Leave, spec.Interval = "", cmp.Or(v1alpha1.Duration(w.Interval), spec.Interval)
	if len(w.Credentials) > 0 {
		spec.SecretRef = s.add(spec.SecretRef, "-git", w.Credentials)
	}
	if err := s.connectForge(w); err != nil {
		return nil, err
	}
	if err := s.allowCleartext(w.InsecureHTTP); err != nil {
		return nil, err
	}
	return s, s.trust(w)
}

var hostOfURL = regexp.MustCompile(`^(?:[a-z]+://)?(?:[^@/]*@)?(\[[^]]*]|[^:/]*)`)

func host(url string) string { return hostOfURL.FindStringSubmatch(url)[1] }

// locate sets the repository, the overlay and the ref.
func (s *Setup) locate(w Wishes) error {
	spec := &s.Source.Spec
	url, path := cmp.Or(w.URL, spec.URL), cmp.Or(w.Path, string(spec.Path))
	if old := s.present.Source; old != nil {
		// The likeliest cause is the wrong kubeconfig context, and that would give production staging's settings.
		if (url != spec.URL || cleanPath(path) != cleanPath(string(spec.Path))) && !w.ReplaceLocation {
			return fmt.Errorf("this cluster follows %s in %s; pass --replace to move it to %s in %s, or --name to add a second source",
				cleanPath(string(spec.Path)), spec.URL, cleanPath(path), url)
		}
		if host(url) != host(spec.URL) { // one server's credentials are not for another
			spec.SecretRef, spec.CommitStatus, spec.InsecureHTTP = nil, nil, false
		}
	}
	spec.URL, spec.Path = url, v1alpha1.RepositoryPath(path)
	if w.Ref != (v1alpha1.GitRef{}) {
		spec.Ref = &w.Ref
	}
	return nil
}

func (s *Setup) connectForge(w Wishes) error {
	spec := &s.Source.Spec
	if w.StatusToken != nil {
		var old *v1alpha1.SecretRef
		if spec.CommitStatus != nil {
			old = &spec.CommitStatus.SecretRef
		}
		entries := map[string][]byte{v1alpha1.TokenKey: w.StatusToken}
		if ca := s.secret(spec.SecretRef)["ca.crt"]; ca != nil {
			entries["ca.crt"] = ca
		}
		spec.CommitStatus = cmp.Or(spec.CommitStatus, &v1alpha1.CommitStatus{})
		spec.CommitStatus.SecretRef = *s.add(old, "-status", entries)
	}
	if w.Forge != "" {
		if spec.CommitStatus == nil {
			return errors.New("--forge is for commit statuses, which need a token: set NODESEAL_STATUS_TOKEN or --status-token-file")
		}
		spec.CommitStatus.Provider = v1alpha1.ForgeProvider(w.Forge)
	}
	if w.WebhookSecret != nil {
		var old *v1alpha1.SecretRef
		if spec.Webhook != nil {
			old = &spec.Webhook.SecretRef
		}
		spec.Webhook = &v1alpha1.Webhook{SecretRef: *s.add(old, "-webhook", map[string][]byte{v1alpha1.WebhookSecretKey: w.WebhookSecret})}
	}
	return nil
}

func (s *Setup) trust(w Wishes) error {
	v := &s.Source.Spec.Verify
	v.Mode, v.Since, v.Threshold = cmp.Or(v1alpha1.VerifyMode(w.Mode), v.Mode), cmp.Or(w.Since, v.Since), cmp.Or(w.Threshold, v.Threshold)
	v.KeysPath = cmp.Or(v1alpha1.RepositoryPath(w.KeysPath), v.KeysPath)
	if w.Keys != nil {
		v.SecretRef = cmp.Or(v.SecretRef, &v1alpha1.SecretRef{Name: s.Source.Name + "-signers"})
		// New keys replace the old, but a revocation must outlive them, and a deleted GitSource too.
		keys := maps.Clone(w.Keys)
		for name, entry := range s.secret(v.SecretRef) {
			if strings.HasSuffix(name, ".revoked") && !strings.Contains(string(keys[name]), string(entry)) {
				keys[name] = fmt.Appendf(nil, "%s\n%s", entry, keys[name])
			}
		}
		for name := range keys {
			if len(validation.IsConfigMapKey(name)) > 0 {
				return fmt.Errorf("rename the key file %q: an entry of a Secret has only letters, digits, dots, dashes and underscores", name)
			}
		}
		s.secrets[v.SecretRef.Name] = keys
	}
	if v.SecretRef == nil && v.Mode != v1alpha1.VerifyNone {
		return errors.New("name the folder with the signers' public keys with --keys; 'nodeseal init' makes one that is found by itself")
	}
	return nil
}

// add puts entries into the Secret that ref names or, with none, into a new one.
func (s *Setup) add(ref *v1alpha1.SecretRef, suffix string, entries map[string][]byte) *v1alpha1.SecretRef {
	data := map[string][]byte{}
	maps.Copy(data, s.secret(ref))
	maps.Copy(data, entries)
	if entries["password"] != nil {
		delete(data, "bearerToken")
	}
	ref = cmp.Or(ref, &v1alpha1.SecretRef{Name: s.Source.Name + suffix})
	s.secrets[ref.Name] = data
	return ref
}

// secret returns what a Secret will hold.
func (s *Setup) secret(ref *v1alpha1.SecretRef) map[string][]byte {
	if ref == nil {
		return nil
	}
	if data, ok := s.secrets[ref.Name]; ok {
		return data
	}
	return s.present.Secrets[ref.Name]
}

// OnlyUpgrades reports whether the source and its Secrets stay as they are.
func (s *Setup) OnlyUpgrades() bool {
	for name, data := range s.secrets {
		if !equality.Semantic.DeepEqual(data, s.present.Secrets[name]) {
			return false
		}
	}
	if s.present.Source == nil {
		return false
	}
	before := s.present.Source.Spec
	before.Leave, before.InsecureHTTP = "", s.Source.Spec.InsecureHTTP
	return equality.Semantic.DeepEqual(before, s.Source.Spec)
}
