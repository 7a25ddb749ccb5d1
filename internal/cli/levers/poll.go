package levers

import (
	"context"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// Poll asks the controller to read a source's repository now. It returns the value that
// status.lastHandledReconcileAt will take.
func Poll(ctx context.Context, c client.Client, source string) (string, error) {
	request := time.Now().UTC().Format(time.RFC3339Nano)
	src := &v1alpha1.GitSource{ObjectMeta: metav1.ObjectMeta{Name: source}}
	if err := annotate(ctx, c, src, map[string]*string{fluxmeta.ReconcileRequestAnnotation: &request}); err != nil {
		return "", err
	}
	return request, nil
}
