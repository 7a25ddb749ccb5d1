package render_test

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/nodeseal/nodeseal/render"
)

func TestNoSystemSettingCanAddALineOrAnArgument(t *testing.T) {
	build := func(spec string) error {
		item := "apiVersion: nodeseal.io/v1alpha1\nkind: NodeConfigItem\nmetadata: {name: a}\nspec: " + spec + "\n"
		_, err := render.Build(t.Context(), fstest.MapFS{"a/item.yaml": {Data: []byte(item)}}, "a", render.Options{})
		return err
	}
	if err := build(`{kernelargs: ["isolcpus=managed_irq,2-7", "memmap=4G!12G"], kernelmodules: [{name: kvm-intel, options: "a=1,2 b"}],
  sysfs: {param: {"block/sd*/queue/nr_requests": 64}}, ntp: {servers: ["fd00::1", 10.0.0.1, a.example], timezone: Etc/GMT+3}, swap: {}}`); err != nil {
		t.Errorf("a sound item: %v", err)
	}
	for _, spec := range []string{
		`{kernelargs: ["a b"]}`, `{kernelargs: ["a='b"]}`, `{kernelargs: ["a=$(id)"]}`, `{kernelargs: ["a\n"]}`, `{kernelargs: ["--"]}`, `{kernelargs: ["a=b;c"]}`,
		`{kernelmodules: [{name: "-r"}]}`, `{kernelmodules: [{name: a, options: "b\ninstall a id"}]}`, `{kernelmodules: [{name: a, options: "b=\\"}]}`,
		`{kernelmodules: [{name: a, autoload: true, blacklist: true}]}`, `{sysfs: {param: {kernel/a: "1\nw /etc/x"}}}`,
		`{ntp: {servers: ["a\nallow all"]}}`, `{ntp: {servers: ["a:123"]}}`, `{ntp: {timezone: ../../etc/shadow}}`,
	} {
		block, _, _ := strings.Cut(spec[1:], ":")
		if err := build(spec); err == nil || !strings.Contains(err.Error(), "spec."+block) {
			t.Errorf("%s gives %v", spec, err)
		}
	}
}
