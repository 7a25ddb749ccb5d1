// Package examples holds a fleet repository to copy.
package examples

import (
	"embed"
	"io/fs"
)

//go:embed fleet
var files embed.FS

// Fleet is the repository, from its root. Its overlays are clusters/dev, clusters/staging and clusters/prod.
var Fleet, _ = fs.Sub(files, "fleet") // fails only for a malformed name
