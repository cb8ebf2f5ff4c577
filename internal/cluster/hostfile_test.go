package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/failure"
)

func readHostfileOf(t *testing.T, text string) ([]Host, []string, error) {
	t.Helper()

	path := filepath.Join(t.TempDir(), "hosts")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}

	return ReadHostfile(path)
}

func TestHostfilesOfEachLauncherReadAlike(t *testing.T) {
	want := []Host{{Name: "a", Slots: 2}, {Name: "10.0.0.2", Slots: 3}}

	for name, text := range map[string]string{
		"Open MPI and DeepSpeed": "# two hosts\na slots=2\n\n10.0.0.2 slots=3 # the last\n",
		"Open MPI's other words": "a cpu = 2 // one\nc\n10.0.0.2\tcount=3\n^c",
		"MPICH":                  "a:2\n10.0.0.2:3\n",
		"PBS":                    "a\n10.0.0.2\na\n10.0.0.2\n10.0.0.2\n",
		"Windows":                "\uFEFFa SLOTS=2\r\n  10.0.0.2:3 \r\n",
		"carriage returns":       "a:2 # one\r10.0.0.2:3\r",
		"PowerShell":             "\xff\xfe" + strings.Join(strings.Split("a:2\r\n10.0.0.2:3", ""), "\x00") + "\x00",
		"pasted from a page":     "a\u00a0slots=2\n10.0.0.2 slots=3",
	} {
		got, warnings, err := readHostfileOf(t, text)
		if err != nil || len(warnings) > 0 || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %q, %v", name, got, warnings, err)
		}
	}
}

func TestHostfileLines(t *testing.T) {
	for line, want := range map[string]Host{
		"gpu-1.example.org":           {Name: "gpu-1.example.org"},
		"me@a:4":                      {Name: "me@a", Slots: 4},
		"a:4 user=me":                 {Name: "me@a", Slots: 4},
		"a max-slots=8":               {Name: "a", Slots: 8, MaxSlots: 8},
		"a slots=2 max_slots=8":       {Name: "a", Slots: 2, MaxSlots: 8},
		"a switch=spine.leaf slots=1": {Name: "a", Slots: 1, Switch: "spine.leaf"},
		"2001:db8::8":                 {Name: "2001:db8::8"},
		"me@[2001:db8::1]:8":          {Name: "me@2001:db8::1", Slots: 8},
	} {
		got, _, err := readHostfileOf(t, line)
		if err != nil || !slices.Equal(got, []Host{want}) {
			t.Errorf("%s: got %v, %v; want %v", line, got, err, want)
		}
	}
}

func TestHostfileWarnsOnceOfWhatItIgnores(t *testing.T) {
	_, warnings, err := readHostfileOf(t, "a:2 binding=user:0,1\nb:2 binding=user:0,1\n")
	if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], "--numa-binding") {
		t.Errorf("got %q, %v", warnings, err)
	}
}

func TestHostfileMistakesAreNamed(t *testing.T) {
	var tooMany strings.Builder
	for i := range maxHosts + 1 {
		fmt.Fprintf(&tooMany, "n%d\n", i)
	}

	for text, want := range map[string]string{
		"# nothing\n":                           "names no host",
		"a\nb slot=2":                           `hosts:2: "slot=2": there is no such key; did you mean`,
		"a slots=0":                             "slots=0",
		"a:two":                                 `the slots of "a:two"`,
		"a:2:3":                                 "not a host's name",
		"a b":                                   "one host on each line",
		"a,b":                                   "not a host's name",
		"a 8":                                   "node1 slots=8",
		"n[1-4]":                                "scontrol show hostnames",
		"a port=2222":                           "--rsh 'ssh -p PORT'",
		"a slots=4 max_slots=2":                 "more than its max_slots",
		"-v":                                    "not a host's name",
		"a user=-v":                             "not a host's name",
		tooMany.String():                        "at most 1024 hosts",
		strings.Repeat("#", maxHostfileBytes+1): "is no host file",
	} {
		_, _, err := readHostfileOf(t, text)
		if !failure.IsUsage(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", text, err, want)
		}
	}
}

func TestDistribute(t *testing.T) {
	for _, c := range []struct {
		hosts  string
		demand Demand
		want   string // the shares, or part of the error
	}{
		{"a:2,b,a,", Demand{}, "a=3 b=1"},
		{"a:2,b:2,c:2", Demand{Total: 3}, "a=2 b=1"},
		{"a,b,c", Demand{Total: 7}, "a=3 b=2 c=2"},
		{"a,b:2", Demand{Total: 5}, "a=3 b=2"},
		{"a:8,b:8", Demand{PerHost: "2"}, "a=2 b=2"},
		{"a,b,c", Demand{Total: 4, PerHost: "2"}, "a=2 b=2"},
		{"a:2,b:2,c:2", Demand{Hosts: "2"}, "a=2 b=2"},
		{"a:2,b", Demand{PerHost: "gpu"}, "a=0 b=0"},
		{"a:2,b:1", Demand{Total: 6, Oversubscribe: true}, "a=4 b=2"},
		{"a:2,b:1", Demand{Total: 6}, "room for 3; lower -n, add hosts, or pass --oversubscribe"},
		{"a,b", Demand{Total: 4, PerHost: "gpu"}, "give one of them"},
		{"a,b", Demand{PerHost: "many"}, "the ranks on each host"},
		{"a,b", Demand{Hosts: "3"}, "the list has 2 hosts"},
		{"a,b", Demand{Hosts: "1:2"}, "fixed size"},
	} {
		hosts, err := ParseHostList(strings.Split(c.hosts, ","))
		if err != nil {
			t.Fatal(err)
		}

		shares, err := Distribute(hosts, c.demand)

		isRefusedRightly := failure.IsUsage(err) && strings.Contains(err.Error(), c.want)
		if got := formatShares(shares); got != c.want && !isRefusedRightly {
			t.Errorf("%s, %+v: got %q, %v; want %q", c.hosts, c.demand, got, err, c.want)
		}
	}
}

func TestMaxSlotsHoldEvenWhenOversubscribed(t *testing.T) {
	hosts := []Host{{Name: "a", Slots: 1, MaxSlots: 2}, {Name: "b", Slots: 1, MaxSlots: 4}}

	if shares, err := Distribute(hosts, Demand{Total: 6, Oversubscribe: true}); formatShares(shares) != "a=2 b=4" {
		t.Errorf("got %v, %v", shares, err)
	}

	for _, demand := range []Demand{{Total: 7, Oversubscribe: true}, {PerHost: "3"}} {
		if _, err := Distribute(hosts, demand); err == nil || !strings.Contains(err.Error(), "max_slots") {
			t.Errorf("%+v: got %v", demand, err)
		}
	}
}

func formatShares(shares []Share) string {
	var words []string
	for _, share := range shares {
		words = append(words, fmt.Sprintf("%s=%d", share.Name, share.Ranks))
	}

	return strings.Join(words, " ")
}
