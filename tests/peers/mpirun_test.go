//go:build peers

package peers

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

func sortedLines(text string) []string {
	return slices.Sorted(strings.Lines(text))
}

func TestCommandLinesMeanWhatTheyDoToHydra(t *testing.T) {
	program := filepath.Join(t.TempDir(), "appnum")
	succeed(t, "mpicc.mpich", "-o", program, kit.Path("tests/peers/testdata/appnum.c"))

	onHost := []string{"ip", "netns", "exec", string(newHost(t, "alone"))}
	show := []string{"sh", "-c", `echo "$PMI_RANK/$PMI_SIZE $A $B $(pwd)"`}

	for _, args := range [][]string{
		{"-n", "1", program, "a", ":", "-n", "2", program, "b"},
		slices.Concat([]string{"-l", "-n", "4", "-ppn", "2", "-genv", "A", "a b", "-wdir", "/usr"}, show),
		slices.Concat([]string{"-genv", "A", "a", "-n", "1", "-env", "B", "b"}, show,
			[]string{":", "-n", "2", "-wdir", "/usr"}, show),
	} {
		want := succeed(t, slices.Concat(onHost, []string{"mpiexec.hydra"}, args)...)
		got := succeed(t, slices.Concat(onHost, []string{kit.Gorun()}, args)...)

		if want == "" || !slices.Equal(sortedLines(got), sortedLines(want)) {
			t.Errorf("%q printed\n%sand under hydra\n%s", args, got, want)
		}
	}
}

func TestAWrapperMayTakeDescriptor3(t *testing.T) {
	program := buildAllReduce(t, "mpicc.mpich")

	expectOneJobOfFour(t, newHost(t, "alone").gorun(nil, "-np", "4", "sh", "-c", "exec 3>&1; "+program))
}
