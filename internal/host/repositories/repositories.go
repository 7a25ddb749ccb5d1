// Package repositories is a kind of setting.
package repositories

import "github.com/nodeseal/nodeseal/internal/host/setting"

// Kind is the kind of setting.
var Kind = setting.Kind{}
