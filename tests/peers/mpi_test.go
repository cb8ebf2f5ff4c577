//go:build peers

package peers

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// sumOfFourRanks is what testdata/allreduce.c prints in a job of four ranks.
const sumOfFourRanks = "size=4 sum=6\n"

// buildAllReduce compiles testdata/allreduce.c, and returns the program's path.
func buildAllReduce(t *testing.T, compiler string, flags ...string) string {
	program := filepath.Join(t.TempDir(), "allreduce")
	succeed(t, append([]string{compiler, "-o", program, kit.Path("tests/peers/testdata/allreduce.c")}, flags...)...)
	return program
}

// buildWithPrefix builds it against the MPI that is installed in the directory that a variable names.
func buildWithPrefix(t *testing.T, variable string) string {
	prefix := os.Getenv(variable)
	if prefix == "" {
		t.Skip("needs its prefix in " + variable)
	}
	return buildAllReduce(t, "cc", "-I"+prefix+"/include", "-L"+prefix+"/lib", "-Wl,-rpath,"+prefix+"/lib", "-lmpi")
}

func expectOneJobOfFour(t *testing.T, output kit.Output) {
	t.Helper()

	if output.Status != 0 || !strings.Contains(output.Stdout, sumOfFourRanks) {
		t.Errorf("want %q: %+v", sumOfFourRanks, output)
	}
}

func expectAdviceToUseMpirun(t *testing.T, output kit.Output) {
	t.Helper()

	if output.Status <= 0 || output.Stdout != "" || !strings.Contains(output.Stderr, "mpirun") {
		t.Errorf("want a failure that suggests mpirun: %+v", output)
	}
}

func TestMPI(t *testing.T) {
	for _, flavour := range []string{"mpich", "openmpi"} {
		t.Run(flavour, func(t *testing.T) {
			program := buildAllReduce(t, "mpicc."+flavour)
			alone := newHost(t, "alone")

			expectOneJobOfFour(t, alone.gorun(nil, "-np", "4", program))

			// MPI_Abort's code becomes the job's status.
			expectOutput(t, alone.gorun(nil, "-np", "4", program, "42"), 42, "rank 3 on")

			// Behind a script, gorun cannot see that it is Open MPI, which must then fail and not run as four jobs.
			behindScript := alone.gorun(nil, "-np", "4", "sh", "-c", program)
			if flavour == "openmpi" {
				expectAdviceToUseMpirun(t, behindScript)
			} else {
				expectOneJobOfFour(t, behindScript)
			}
		})
	}
}

func TestMPICHAcrossNodes(t *testing.T) {
	program := buildAllReduce(t, "mpicc.mpich")

	// PMI crosses the link, but data goes through the shared kernel. Over UCX's TCP, MPICH 4.0 can hang in
	// MPI_Finalize, flushing to a peer that has stopped listening.
	outputs := onBoth(twoHosts(t), "-n", "2", "--timeout", "30s", "--env", "UCX_TLS=posix,self", program)
	expectOneJobOfFour(t, outputs[0])
	expectOutput(t, outputs[1], 0)
}

func TestMPICH5RunsInsideAPMIxJob(t *testing.T) {
	program := buildWithPrefix(t, "MPICH_5")

	underSlurm := []string{"PMIX_NAMESPACE=slurm.pmix.7.0", "PMIX_RANK=0"}
	expectOneJobOfFour(t, newHost(t, "alone").gorun(underSlurm, "-np", "4", program))
}

// Open MPI 5 does not speak PMI-1. Left alone, each of its processes would run as a job of one rank.
func TestOpenMPI5NeverPassesAsJobsOfOneRank(t *testing.T) {
	program := buildWithPrefix(t, "OPEN_MPI_5")
	alone := newHost(t, "alone")

	expectAdviceToUseMpirun(t, alone.gorun(nil, "-np", "2", program))
	expectAdviceToUseMpirun(t, alone.gorun(nil, "-np", "2", "sh", "-c", program))
}
