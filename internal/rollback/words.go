package rollback

import (
	"fmt"
	"strings"
)

// Name lists the first few of count settings, for a message.
func Name(settings []string, count int) string {
	const most = 10
	if len(settings) == 0 {
		return "what it took back"
	}
	named := settings[:min(len(settings), most)]
	if count > len(named) {
		return fmt.Sprintf("%s and %d more", strings.Join(named, ", "), count-len(named))
	}
	return strings.Join(named, ", ")
}
