// Package formats holds what earlier versions stored, and tests that this one still takes it: a
// revision keeps its digest, an upgrade restarts nothing, and no original is lost.
//
// A folder of testdata is never edited. A new format gets a new folder, with objects.yaml and
// installed.txtar, and "go test ./test/formats -record" writes the rest.
package formats
