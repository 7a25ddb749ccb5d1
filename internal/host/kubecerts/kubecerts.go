// Package kubecerts is a kind of setting.
package kubecerts

import "github.com/nodeseal/nodeseal/internal/host/setting"

// Kind is the kind of setting.
var Kind = setting.Kind{}
