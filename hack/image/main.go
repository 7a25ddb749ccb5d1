// Image builds the image that the Dockerfile describes, with no Docker engine.
//
//	go run ./hack/image --binary bin/nodeseal --tag nodeseal:dev -o dist/nodeseal-image.tar
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/nodeseal/nodeseal/hack/image/archive"
)

func main() {
	binary := flag.String("binary", "bin/nodeseal", "a static Linux build of nodeseal")
	caBundle := flag.String("ca-bundle", archive.CABundle, "the certificates that the image trusts")
	tag := flag.String("tag", "nodeseal:dev", "the image's name and tag")
	out := flag.String("o", "dist/nodeseal-image.tar", "the archive to write")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	image, err := archive.Product(*binary, *caBundle)
	if err == nil {
		err = archive.Write(*out, *tag, image)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}
