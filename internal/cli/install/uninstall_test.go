package install

import (
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestARestoreNamesTheNodesThatKeepEncryptionKeys(t *testing.T) {
	configs := make([]v1alpha1.NodeConfig, 2)
	configs[0].Name, configs[1].Name = "cp1", "w1"
	if got := restored(configs); strings.Contains(got, "encryption") {
		t.Errorf("with no kept key: %s", got)
	}
	configs[0].Status.Encryption = &v1alpha1.EncryptionStatus{Kept: true}
	if got := restored(configs); !strings.Contains(got, "encryption at rest stays on cp1:") {
		t.Errorf("with a key kept on cp1: %s", got)
	}
}
