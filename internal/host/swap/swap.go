// Package swap is a kind of setting.
package swap

import "github.com/nodeseal/nodeseal/internal/host/setting"

// Kind is the kind of setting.
var Kind = setting.Kind{}
