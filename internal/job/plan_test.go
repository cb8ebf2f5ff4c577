package job

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/plugins/host"
)

func TestMain(m *testing.M) {
	if launcher.SuperviseIfAsked() {
		return
	}

	os.Exit(m.Run())
}

func newTestNode(t *testing.T) *Node {
	t.Helper()

	node, err := NewNode(host.Catalog{}, hclog.NewNullLogger(), io.Discard, func(string) {})
	if err != nil {
		t.Fatal(err)
	}

	t.Cleanup(func() { node.Close() })

	return node
}

func plainRequest(ranks int) Request {
	return Request{Ranks: ranks, Device: hardware.Auto, Interposer: interpose.Bare, Grace: TrialGrace}
}

func contributing(added contribution) extension {
	return func(context.Context, planInput) (contribution, error) { return added, nil }
}

// rankVariable returns the value that a local rank would see, or "unset".
func rankVariable(plan *launchPlan, local int, name string) string {
	value, isSet := launcher.LookupEnv(launcher.MergeEnv(plan.Env, plan.Specs[local].Env), name)
	if !isSet {
		return "unset"
	}

	return value
}

func TestLaterExtensionsWin(t *testing.T) {
	t.Setenv("LD_PRELOAD", "jemalloc.so")
	t.Setenv("DROPPED", "inherited")

	plan, err := newLaunchPlan(t.Context(), planInput{node: newTestNode(t), request: plainRequest(2)}, []extension{
		contributing(contribution{env: []string{"A=first", "B=first"}, preloads: []string{"inner.so"}}),
		contributing(contribution{
			env: []string{"A=second"}, unset: []string{"DROPPED"}, preloads: []string{"outer.so"},
		}),
		contributing(contribution{ranks: []rankContribution{{}, {env: []string{"B=own"}}}}),
	})
	if err != nil {
		t.Fatal(err)
	}
	defer plan.close()

	for name, want := range map[string][2]string{
		"A":          {"second", "second"},
		"B":          {"first", "own"},
		"DROPPED":    {"unset", "unset"},
		"LD_PRELOAD": {"outer.so:inner.so:jemalloc.so", "outer.so:inner.so:jemalloc.so"},
	} {
		if got := [2]string{rankVariable(plan, 0, name), rankVariable(plan, 1, name)}; got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestAFailedExtensionUndoesTheEarlierOnesInReverse(t *testing.T) {
	var undone []string

	undoing := func(name string) extension {
		return contributing(contribution{cleanup: func() error {
			undone = append(undone, name)

			return nil
		}})
	}
	broken := errors.New("broken")
	failing := func(context.Context, planInput) (contribution, error) { return contribution{}, broken }

	input := planInput{node: newTestNode(t), request: plainRequest(1)}
	_, err := newLaunchPlan(t.Context(), input, []extension{undoing("a"), undoing("b"), failing, undoing("c")})

	if !errors.Is(err, broken) || !slices.Equal(undone, []string{"b", "a"}) {
		t.Errorf("error %v, undone %q", err, undone)
	}
}

func TestADryRunShowsEveryVariableThatARankGets(t *testing.T) {
	node := newTestNode(t)
	program := shell(2, `[ "$RANK" = 1 ] || exit 0; exec env`)

	lines, err := node.ShowProgram(t.Context(), Launch{}, program)
	if err != nil {
		t.Fatal(err)
	}

	var output strings.Builder
	if _, err := node.RunProgram(t.Context(), program, launcher.Files{Stdout: &output}); err != nil {
		t.Fatal(err)
	}

	if !strings.Contains(output.String(), "PMI_RANK=1\n") {
		t.Fatalf("rank 1 printed %q", &output)
	}

	setByShell := []string{"PWD", "OLDPWD", "SHLVL", "_"}

	for line := range strings.Lines(output.String()) {
		name, _, isVariable := strings.Cut(line, "=")
		_, isInherited := os.LookupEnv(name)

		if isVariable && !isInherited && !slices.Contains(setByShell, name) && !strings.Contains(lines[1], name+"=") {
			t.Errorf("the dry run leaves out %s", name)
		}
	}
}

func TestRanksThatShareGPUsGetTheirOwnNCCLHost(t *testing.T) {
	eightGPUs := &hardware.Device{Kind: hardware.CUDA, GPUs: make([]cuda.Device, 8)}

	for _, test := range []struct {
		name         string
		ranks, nodes int
		env          []string
		want         string // NCCL_HOSTID and NCCL_IB_DISABLE of rank 1
		warns        bool
	}{
		{"a GPU each", 8, 1, nil, "unset unset", false},
		{"one rank too many", 9, 1, nil, "gorun-rank-1 1", true},
		{"InfiniBand stays between nodes", 9, 2, nil, "gorun-rank-1 unset", true},
		{"the user wants InfiniBand", 9, 1, []string{"NCCL_IB_DISABLE=0"}, "gorun-rank-1 0", true},
		{"the user names the host", 9, 1, []string{"NCCL_HOSTID=mine"}, "mine unset", false},
	} {
		request := plainRequest(test.ranks)
		request.Env = test.env
		request.Placement.World = withNodeSizes(launcher.World{}, slices.Repeat([]int{test.ranks}, test.nodes))
		input := planInput{node: newTestNode(t), request: request, program: &ProgramRequest{}, device: eightGPUs}

		plan, err := newLaunchPlan(t.Context(), input, []extension{withUserEnv, withNCCL})
		if err != nil {
			t.Fatal(err)
		}

		got := rankVariable(plan, 1, "NCCL_HOSTID") + " " + rankVariable(plan, 1, "NCCL_IB_DISABLE")
		if got != test.want || (len(plan.warnings) > 0) != test.warns {
			t.Errorf("%s: got %q with warnings %q", test.name, got, plan.warnings)
		}
	}
}
