package install

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers"
	"github.com/nodeseal/nodeseal/source"
)

// allowCleartext makes sure that the controller will refuse no source for its plain HTTP. That goes
// for the cluster's other sources too, since one controller serves them all.
func (s *Setup) allowCleartext(allowed *bool) error {
	if allowed != nil {
		s.Source.Spec.InsecureHTTP = *allowed
	}
	if err := s.checkCleartext(s.Source); err != nil {
		return err
	}
	for _, other := range s.present.Others {
		err := s.checkCleartext(other)
		if err == nil {
			continue
		}
		if allowed == nil || !*allowed {
			return err
		}
		s.AlsoInsecure = append(s.AlsoInsecure, other)
	}
	return nil
}

func (s *Setup) checkCleartext(src *v1alpha1.GitSource) error {
	fetch := source.Request{URL: src.Spec.URL, Credentials: s.secret(src.Spec.SecretRef), InsecureHTTP: src.Spec.InsecureHTTP}
	var cleartext *source.CleartextError
	if !errors.As(cmp.Or(fetch.CheckCleartext(), controllers.CheckCommitStatus(src)), &cleartext) {
		return nil
	}
	return fmt.Errorf("the GitSource %s would send credentials to %s by plain HTTP, where anyone on the way can read them; use https://, or pass --insecure-http",
		src.Name, cleartext.Host)
}
