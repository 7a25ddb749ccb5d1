package desired

import (
	"path"
	"slices"
	"strings"
)

// notReadBack says, for each area that no running program tells of, what is looked at instead.
var notReadBack = map[string]string{
	fileArea:            "the file is compared, but no program tells whether it has read it",
	registryArea:        "hosts.toml is compared, and containerd reads it at each pull",
	"check":             "it is run in a turn and its soak",
	"repository":        "its files are compared, and apt or dnf reads them at each run",
	"package":           "dpkg or rpm is asked for the version, but not the processes that run",
	"certificate":       "its file is compared, but no program tells which CAs it has loaded",
	"user":              "the account's files and keys are compared, and each login reads them",
	"kubecerts":         "the certificates' files are compared with the date",
	"kubelet commands":  "they run when the kubelet starts, and leave nothing to ask",
	"containerd script": "it runs once, and leaves nothing to ask",
}

// NotReadBack returns what is looked at in place of asking a program for a setting, or "" for one that is asked for.
func NotReadBack(s Setting) string {
	if s == timezone {
		return "the link " + LocaltimePath + " is compared, but no program tells whether it has read it"
	}
	if s.Area == fileArea && LoadedUnit(s.Name) != "" {
		return ""
	}
	return notReadBack[s.Area]
}

// LoadedUnit returns the one unit that systemd loads a file for, or "". It has none for a template, or for a class of units.
func LoadedUnit(file string) string {
	unit := unitOfFile(file)
	for _, dir := range UnitDirs {
		if name, ok := UnitOf(dir, file); ok && slices.Contains([]string{".slice", ".target"}, path.Ext(name)) {
			unit = name
		}
	}
	if stem := strings.TrimSuffix(unit, path.Ext(unit)); strings.HasSuffix(stem, "@") || strings.HasSuffix(stem, "-") {
		return ""
	}
	folder := path.Dir(file)
	isDropIn := path.Base(folder) == unit+".d" && !strings.HasPrefix(path.Base(file), ".")
	if !isDropIn && !slices.Contains(UnitDirs, folder) {
		return "" // systemd reads no hidden file, and none that lies deeper
	}
	return unit
}

// MaskFound returns what a program has for a setting as it may be shown, given the wanted value as Values shows it.
func MaskFound(wanted, found string) string {
	if wanted == hidden {
		return hidden
	}
	return Mask(found)
}

// KernelArgsBySetting returns the arguments that make up each setting.
func KernelArgsBySetting(args []string) map[Setting][]string {
	all := map[Setting][]string{}
	for i, key := range kernelArgKeys(args) {
		setting := Setting{kernelArgArea{}.name(), key}
		all[setting] = append(all[setting], args[i])
	}
	return all
}
