package cluster

import (
	"os"
	"strings"
	"sync"
	"testing"
)

func FuzzFirstHost(f *testing.F) {
	for list, want := range map[string]string{"n[1-2]": "n1", "a,b": "a", "rack[01-04]n[7,9-11].x,login": "rack01n7.x", "": "", "n[1": "", "n[]": ""} {
		if got, _ := firstHost(list); got != want {
			f.Errorf("%q: %q", list, got)
		}
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		if host, err := firstHost(list); err == nil && (host == "" || strings.ContainsAny(host, "[], \n")) {
			t.Errorf("%q: %q", list, host)
		}
	})
}

func TestNodesThatRaceAgreeOnAPrivateSecret(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("GORUN_TOKEN", "")
	secrets := make([]string, 16)
	var nodes sync.WaitGroup
	for i := range secrets {
		nodes.Go(func() { secrets[i], _, _ = Secret("") })
	}
	nodes.Wait()
	want, path, _ := Secret("")
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 || len(want) < 20 || strings.Join(secrets, "") != strings.Repeat(want, 16) {
		t.Errorf("%v, %v: %q", info, err, secrets)
	}
}
