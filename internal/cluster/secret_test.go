package cluster

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gorun/gorun/failure"
)

func TestNodesThatRaceAgreeOnAPrivateSecret(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv(secretVariable, "")

	secrets := make([]string, 16)

	var nodes sync.WaitGroup
	for i := range secrets {
		nodes.Go(func() { secrets[i], _, _ = Secret("") })
	}

	nodes.Wait()

	want, path, err := Secret("")
	if err != nil || len(want) < 20 {
		t.Fatalf("secret %q, error %v", want, err)
	}

	for node, secret := range secrets {
		if secret != want {
			t.Errorf("node %d read %q, want %q", node, secret, want)
		}
	}

	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}

	if mode := info.Mode().Perm(); mode != 0o600 {
		t.Errorf("the secret's mode is %o, want 600", mode)
	}
}

func TestTokenFileBeatsTheVariable(t *testing.T) {
	t.Setenv(secretVariable, "from-variable")

	tests := []struct {
		content string
		want    string // empty if the file is to be refused
	}{
		{"from-file\n", "from-file"},
		{byteOrderMark + "from-file\r\n", "from-file"},
		{" \n", ""},
		{strings.Repeat("x", maxSecretBytes+1), ""},
	}

	for _, test := range tests {
		path := filepath.Join(t.TempDir(), "token")
		if err := os.WriteFile(path, []byte(test.content), 0o600); err != nil {
			t.Fatal(err)
		}

		got, _, err := Secret(path)
		if got != test.want || failure.IsUsage(err) != (test.want == "") {
			t.Errorf("a file of %.20q gave %q, %v; want %q", test.content, got, err, test.want)
		}
	}
}
