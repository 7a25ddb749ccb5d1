package render_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeseal/nodeseal/render"
)

func TestABuilderGivesWhatBuildGives(t *testing.T) {
	var b render.Builder
	defer b.Close()
	good, bad := only(itemHeader+"spec: {files: [{path: /a, content: a}]}"), only(itemHeader+"spec: {files: [{path: a, content: a}]}")
	for i, repo := range []files{good, bad, bad, good} {
		if i == 3 { // a render that is cut short takes the process with it
			cancelled, cancel := context.WithCancel(t.Context())
			cancel()
			_, _ = b.Build(cancelled, repo.fs(), ".")
		}
		want, wantErr := render.Build(t.Context(), repo.fs(), ".", render.Options{})
		got, err := b.Build(t.Context(), repo.fs(), ".")
		if fmt.Sprint(err) != fmt.Sprint(wantErr) || (err != nil) != (i == 1 || i == 2) || err == nil && !cmp.Equal(got.Objects, want.Objects) {
			t.Errorf("render %d gives %v, %v; want %v, %v", i, got, err, want, wantErr)
		}
	}
}
