package rendezvous

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func inTopologyOrder(addresses []string) []string {
	var ordered []string
	for _, index := range OrderByTopology(addresses) {
		ordered = append(ordered, addresses[index])
	}

	return ordered
}

func TestOrderByTopology(t *testing.T) {
	for given, want := range map[string]string{
		"s.b.n1,s.a.n2,s.b.n3,s.a.n4":     "s.b.n1,s.b.n3,s.a.n2,s.a.n4",
		"s.b.n9,s.b.n10,s.a.n2,s.a.n1":    "s.b.n9,s.b.n10,s.a.n2,s.a.n1",
		"x.a.n1,y.a.n2,x.b.n3,x.a.n4":     "x.a.n1,x.a.n4,x.b.n3,y.a.n2",
		"leaf1,leaf2,leaf1,leaf2":         "leaf1,leaf1,leaf2,leaf2",
		"leaf1.a,leaf10.b,leaf1.c":        "leaf1.a,leaf1.c,leaf10.b",
		"s.a.n1,,s.b.n2,,s.a.n3,s.direct": "s.a.n1,s.a.n3,s.b.n2,s.direct,,",
	} {
		if got := strings.Join(inTopologyOrder(strings.Split(given, ",")), ","); got != want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
}

func TestARingInTopologyOrderEntersEachSwitchOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))

	for range 200 {
		var given []string
		for node := range 1 + random.IntN(40) {
			given = append(given, fmt.Sprintf("s%d.l%d.n%d", random.IntN(3), random.IntN(4), node))
		}

		ordered := inTopologyOrder(given)
		if ordered[0] != given[0] || !slices.Equal(inTopologyOrder(ordered), ordered) {
			t.Fatalf("%q became %q, which moves node 0 or is not settled", given, ordered)
		}

		for _, switchNameLength := range []int{len("s0"), len("s0.l0")} {
			var switches []string
			for _, address := range ordered {
				switches = append(switches, address[:switchNameLength])
			}

			entered := slices.Compact(switches)
			if distinct := slices.Compact(slices.Sorted(slices.Values(entered))); len(distinct) != len(entered) {
				t.Fatalf("%q enters a switch twice", ordered)
			}
		}
	}
}
