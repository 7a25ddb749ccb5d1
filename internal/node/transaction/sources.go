package transaction

import (
	"context"
	"errors"
	"strings"
)

// Sources returns what KeepSources was last given. A file that is missing or unreadable names none.
func (h *Host) Sources() []string {
	text, _ := h.FS.ReadFile(h.path(sourcesFile))
	return strings.Fields(string(text))
}

// KeepSources remembers which GitSources the host's settings came from, for a cluster that forgets.
// It is false if a transaction is in the way.
func (h *Host) KeepSources(ctx context.Context, names []string) (bool, error) {
	unlock, err := h.lock(ctx, false)
	if errors.Is(err, errBusy) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer unlock()
	err = h.FS.Write(h.path(sourcesFile), 0o600, strings.NewReader(strings.Join(names, "\n")+"\n"))
	return err == nil, err
}
