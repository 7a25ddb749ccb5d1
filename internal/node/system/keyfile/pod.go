package keyfile

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// The tables of a Pod's Doc. Neither depends on the order of the manifest's lists, so a manifest that
// kubeadm has patched says the same as one that was edited in place.
const (
	// PodFlags holds, by a flag's name, the list of its arguments, such as "--v=2".
	PodFlags = "flags"
	// PodVolumes holds, by name, a volume's "source" and its "mounts", each without the name.
	PodVolumes = "volumes"
	// podRest is the manifest without those.
	podRest = "rest"
)

// MainContainer returns the container of a manifest that has the pod's name, and its index.
func MainContainer(pod Doc) (container Doc, index int, err error) {
	containers, _ := pod.Get("spec", "containers").([]any)
	for i, c := range containers {
		if fields, _ := c.(map[string]any); fields != nil && Doc(fields).Text("name") == pod.Text("metadata", "name") {
			return fields, i, nil
		}
	}
	return nil, 0, errors.New("no container has the pod's name")
}

// Words returns a list of strings.
func Words(list any) (words []string) {
	items, _ := list.([]any)
	for _, item := range items {
		word, _ := item.(string)
		words = append(words, word)
	}
	return words
}

// Flags returns the arguments of each flag on the command line of a program that takes nothing but flags.
func Flags(words []string) map[string][]string {
	flags := map[string][]string{}
	for _, word := range joinValues(words) {
		if name := flagName(word); name != "" {
			flags[name] = append(flags[name], word)
		}
	}
	return flags
}

// joinValues spells "--name value" as "--name=value".
func joinValues(words []string) (joined []string) {
	for _, word := range words {
		if last := len(joined) - 1; last >= 0 && flagName(word) == "" && flagName(joined[last]) != "" && !strings.Contains(joined[last], "=") {
			joined[last] += "=" + word
		} else {
			joined = append(joined, word)
		}
	}
	return joined
}

func flagName(word string) string {
	if !strings.HasPrefix(word, "-") {
		return ""
	}
	name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
	return strings.ReplaceAll(name, "_", "-") // Kubernetes' programs take either
}

func parsePod(data []byte) (Doc, error) {
	pod, err := parseYAML(data)
	if err != nil {
		return nil, err
	}
	container, _, err := MainContainer(pod)
	if err != nil {
		return nil, err
	}
	doc := Doc{PodFlags: map[string]any{}, PodVolumes: map[string]any{}, podRest: map[string]any(pod)}
	words := joinValues(slices.Concat(Words(container["command"]), Words(container["args"])))
	for name, given := range Flags(words) {
		doc.put([]string{PodFlags, name}, asList(given))
	}
	for _, volume := range tables(pod.Get("spec", "volumes")) {
		doc.put([]string{PodVolumes, takeName(volume), "source"}, volume)
	}
	for _, mount := range tables(container["volumeMounts"]) {
		at := []string{PodVolumes, takeName(mount), "mounts"}
		mounts, _ := doc.Get(at...).([]any)
		if mount["readOnly"] == false {
			delete(mount, "readOnly")
		}
		doc.put(at, append(mounts, mount))
	}
	container["command"] = asList(slices.DeleteFunc(words, func(word string) bool { return flagName(word) != "" }))
	delete(container, "args")
	delete(container, "volumeMounts")
	delete(pod.Table("spec"), "volumes")
	return doc, nil
}

// beforeAppended returns the arguments of a flag that stand before the key's own, or nil. A patch leaves
// them where kubeadm gives the flag a value that the patch did not know to take out.
func (d Doc) beforeAppended(key v1alpha1.KeyState) []any {
	value, _ := decode(key) // a bad key has no words
	ours, all := Words(value), Words(d.Get(key.Path...))
	if rest := len(all) - len(ours); len(ours) > 0 && rest > 0 && slices.Equal(all[rest:], ours) {
		return asList(all[:rest])
	}
	return nil
}

func asList(words []string) (list []any) {
	for _, word := range words {
		list = append(list, word)
	}
	return list
}

func tables(list any) (all []map[string]any) {
	items, _ := list.([]any)
	for _, item := range items {
		if table, ok := item.(map[string]any); ok {
			all = append(all, table)
		}
	}
	return all
}

func takeName(table map[string]any) string {
	name := Doc(table).Text("name")
	delete(table, "name")
	return name
}

// named returns copies of tables with a name in each.
func named(name string, list any) (all []any) {
	for _, table := range tables(list) {
		entry := Doc{"name": name}
		entry.Merge(table)
		all = append(all, map[string]any(entry))
	}
	return all
}

// editPod changes the lists that hold one flag or volume. It returns the new text, which keeps the
// comments, and the manifest that the text should parse to.
func editPod(data []byte, key []string, value any) (text []byte, pod Doc, err error) {
	if pod, err = parseYAML(data); err != nil {
		return nil, nil, err
	}
	container, index, err := MainContainer(pod)
	if err != nil {
		return nil, nil, err
	}
	inContainer, name := []string{"spec", "containers", strconv.Itoa(index)}, key[len(key)-1]
	set := func(table Doc, at []string, field string, list []any) {
		var value any
		if len(list) > 0 {
			value = list
		}
		if canonical(table[field]) != canonical(value) {
			table.put([]string{field}, value)
			data, _ = editYAML(data, append(slices.Clone(at), field), value) // a failure shows in the caller's check
		}
	}
	if key[0] == PodVolumes {
		volume, _ := value.(map[string]any)
		isIt := func(item any) bool { table, _ := item.(map[string]any); return table["name"] == name }
		set(pod.Table("spec"), inContainer[:1], "volumes", replace(pod.Get("spec", "volumes"), isIt, named(name, []any{volume["source"]})))
		set(container, inContainer, "volumeMounts", replace(container["volumeMounts"], isIt, named(name, volume["mounts"])))
		return data, pod, nil
	}
	// A flag that the manifest gives in args is replaced there, and a new one ends the command.
	given := map[string][]any{}
	if Flags(Words(container["args"]))[name] != nil && Flags(Words(container["command"]))[name] == nil {
		given["args"], _ = value.([]any)
	} else {
		given["command"], _ = value.([]any)
	}
	for _, field := range []string{"command", "args"} {
		set(container, inContainer, field, replaceFlag(Words(container[field]), name, given[field]))
	}
	return data, pod, nil
}

// replaceFlag is replace for a flag, whose value may be the word after it.
func replaceFlag(words []string, name string, with []any) []any {
	var rest []any
	for i, word := range words {
		isItsValue := i > 0 && flagName(word) == "" && flagName(words[i-1]) == name && !strings.Contains(words[i-1], "=")
		if !isItsValue {
			rest = append(rest, word)
		}
	}
	return replace(rest, func(item any) bool { word, _ := item.(string); return flagName(word) == name }, with)
}

// replace puts new items in the place of the first that matches, or at the end, and drops the rest that do.
func replace(list any, matches func(any) bool, with []any) []any {
	items, _ := list.([]any)
	at := slices.IndexFunc(items, matches)
	if at < 0 {
		at = len(items)
	}
	return slices.Insert(slices.DeleteFunc(slices.Clone(items), matches), at, with...)
}
