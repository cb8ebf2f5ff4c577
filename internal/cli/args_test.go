package cli

import (
	"slices"
	"strings"
	"testing"
)

func TestSplitAtWord(t *testing.T) {
	// Each result is the flags, a bar, and the rest.
	tests := map[string]string{
		"-n 2 train.py --nproc 9":                "--np 2 | train.py --nproc 9",
		"--nproc_per_node=2 -m a.b":              "--nproc=2 --module | a.b",
		"--env A=b -- --odd":                     "--env A=b | --odd",
		"-t3 -r0:1,1:2 x":                        "--tee=3 --redirects=0:1,1:2 | x",
		"--nnode=1 --nproc_per 2 --stan x":       "--nnodes=1 --nproc 2 --standalone | x",
		"-genv A -b -genv C=d -env E f x":        "--env=A=-b --env=C=d --export=E=f | x",
		"-env A=b x y":                           "--env A=b | x y",
		"-mca btl ^openib --map-by=ppr:4:node x": "--env=OMPI_MCA_btl=^openib --ppn=4 | x",
		"--allow-run-as-root -bind-to none x":    " | x",
		"--rdzv_co a=b=c x":                      "--rdzv-conf a=b=c | x",
	}

	for line, want := range tests {
		flags, rest, _, err := splitAtWord(strings.Fields(line), runFlags())

		if got := strings.Join(flags, " ") + " | " + strings.Join(rest, " "); err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", line, got, err, want)
		}
	}
}

func TestSplitAtWordNamesTheMistake(t *testing.T) {
	tests := map[string]string{
		"--master x":       "it may mean --master-addr or --master-port",
		"--interp x":       "did you mean --interposer", // only torchrun's flags can be abbreviated
		"-timout 1 x":      "did you mean --timeout",    // not -t with a value
		"--nnode":          "--nnode needs a value",
		"-genv A":          "-genv needs 2 values",
		"--bind-to core x": "--numa-binding",
		"-rf ranks x":      "gorun does not support mpirun's -rf",
		"--=1":             "unknown flag",
	}

	for line, want := range tests {
		_, _, _, err := splitAtWord(strings.Fields(line), runFlags())

		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want one that says %q", line, err, want)
		}
	}
}

func TestFlagsFirstKeepsTheUsersDashes(t *testing.T) {
	ordered, err := flagsFirst(strings.Fields("a --json - -n 2 -- b --json"), runFlags())

	const want = "--json --np 2 -- a - -- b --json"
	if got := strings.Join(ordered, " "); err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestNamesOfAgreesWithTheParser(t *testing.T) {
	for _, flag := range withHelp(runFlags()) {
		if names := namesOf(flag); !slices.Equal(names, flag.Names()) {
			t.Errorf("got %q, want %q", names, flag.Names())
		}
	}
}
