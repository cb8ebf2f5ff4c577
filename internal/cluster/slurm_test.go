package cluster

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzFirstHost(f *testing.F) {
	examples := map[string]string{
		"n[1-2]":                       "n1",
		"a,b":                          "a",
		"rack[01-04]n[7,9-11].x,login": "rack01n7.x",
		"":                             "",
		"n[1":                          "",
		"n[]":                          "",
	}

	for list, want := range examples {
		if got, _ := firstHost(list); got != want {
			f.Errorf("firstHost(%q) = %q, want %q", list, got, want)
		}

		f.Add(list)
	}

	f.Fuzz(func(t *testing.T, list string) {
		host, err := firstHost(list)
		if err == nil && (host == "" || strings.ContainsAny(host, "[], \n")) {
			t.Errorf("firstHost(%q) = %q, which is not a name", list, host)
		}
	})
}

func TestFirstAddressComesFromScontrol(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)

	script := "#!/bin/sh\necho \"NodeName=$3 NodeAddr=10.0.0.7 NodeHostName=gpu7\"\n"
	if err := os.WriteFile(filepath.Join(dir, "scontrol"), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}

	if got := (slurmJob{firstNode: "n07"}).firstAddress(t.Context()); got != "10.0.0.7" {
		t.Errorf("address %q, want 10.0.0.7", got)
	}
}

func TestStepsOfOneJobGetDifferentPorts(t *testing.T) {
	first := slurmJob{stepID: "41.0"}.port()
	second := slurmJob{stepID: "41.1"}.port()

	if first == second {
		t.Errorf("both steps have port %d", first)
	}
}
