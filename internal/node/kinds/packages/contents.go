package packages

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// pathsPerRun keeps a command line short.
const pathsPerRun = 500

// download matches a line of apt's --print-uris, with the address and the name that the file gets in the cache.
var download = regexp.MustCompile(`(?m)^'(\S+)' (\S+) \d+`)

// debs returns the files of an order that has been downloaded.
func (a apt) debs(ctx context.Context, o order) (files []string, _ error) {
	// apt names only what its cache lacks, so it is shown one that is not there.
	out, err := a.get(ctx, o, "--print-uris", "--option=Dir::Cache::archives="+stage+"/none")
	if err != nil {
		return nil, err
	}
	config, err := a.run(ctx, "apt-config", "shell", "cache", "Dir::Cache::archives/d")
	if err != nil {
		return nil, err
	}
	cache := strings.Trim(strings.TrimPrefix(strings.TrimSpace(config), "cache="), "'")
	for _, match := range download.FindAllStringSubmatch(out, -1) {
		local, isLocal := strings.CutPrefix(match[1], "file:") // apt does not copy those
		decoded, err := url.PathUnescape(local)
		switch {
		case !isLocal:
			files = append(files, path.Join(cache, match[2]))
		case err != nil, a.FS.Exists(local): // older releases of apt do not encode the address
			files = append(files, local)
		default:
			files = append(files, decoded)
		}
	}
	return files, nil
}

func (a apt) contents(ctx context.Context, o order, _ []effect) (paths []string, _ error) {
	files, err := a.debs(ctx, o)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		out, err := a.Run(ctx, "sh", "-c", `dpkg-deb --fsys-tarfile "$0" | tar --list --quoting-style=literal`, file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		for line := range strings.Lines(out) {
			paths = append(paths, path.Join("/", strings.TrimSuffix(line, "\n")))
		}
	}
	return paths, nil
}

// spellings returns the names that packages may have for a path, where /bin and its kin are links into /usr.
func (a apt) spellings(name string) []string {
	other, inUsr := strings.CutPrefix(name, "/usr")
	if !inUsr {
		other = "/usr" + name
	}
	dir, _ := a.FS.Resolve(path.Dir(name))
	if otherDir, _ := a.FS.Resolve(path.Dir(other)); otherDir != dir {
		return []string{name}
	}
	return []string{name, other}
}

var noWildcards = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

func (a apt) unpackaged(ctx context.Context, paths []string) (strays []string, _ error) {
	for some := range slices.Chunk(paths, pathsPerRun) {
		args := []string{"--search", "--"}
		for _, name := range some {
			for _, spelling := range a.spellings(name) {
				args = append(args, noWildcards.Replace(spelling))
			}
		}
		out, err := a.Ask(ctx, "dpkg-query", args...)
		if err != nil && !strings.Contains(err.Error(), "no path found") {
			return nil, fmt.Errorf("dpkg-query: %w", err)
		}
		for _, name := range some {
			if !slices.ContainsFunc(a.spellings(name), func(s string) bool { return strings.Contains(out, ": "+s+"\n") }) {
				strays = append(strays, name)
			}
		}
	}
	return strays, nil
}

func (d dnf) contents(ctx context.Context, _ order, effects []effect) (paths []string, _ error) {
	var incoming []string
	for _, e := range effects {
		if e.verb != removes {
			incoming = append(incoming, e.name+"-"+e.version)
		}
	}
	if len(incoming) == 0 {
		return nil, nil
	}
	out, err := d.run(ctx, append([]string{"--assumeyes", "repoquery", "--list"}, incoming...)...)
	for line := range strings.Lines(out) {
		if path.IsAbs(line) {
			paths = append(paths, strings.TrimSuffix(line, "\n"))
		}
	}
	return paths, err
}

func (d dnf) unpackaged(ctx context.Context, paths []string) (strays []string, _ error) {
	for some := range slices.Chunk(paths, pathsPerRun) {
		out, err := d.Ask(ctx, "rpm", append([]string{"--query", "--file", "--"}, some...)...)
		if err != nil && !strings.Contains(out, " is not owned by any package\n") {
			return nil, fmt.Errorf("rpm: %w", err)
		}
		for _, name := range some {
			if strings.Contains(out, "file "+name+" is not owned by any package\n") {
				strays = append(strays, name)
			}
		}
	}
	return strays, nil
}
