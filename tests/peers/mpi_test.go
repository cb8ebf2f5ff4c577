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

// buildMPIProgram compiles testdata/NAME.c, and returns the program's path.
func buildMPIProgram(t *testing.T, name, compiler string, flags ...string) string {
	program := filepath.Join(t.TempDir(), name)
	succeed(t, append([]string{compiler, "-o", program, kit.Path("tests/peers/testdata/" + name + ".c")}, flags...)...)
	return program
}

func buildAllReduce(t *testing.T, compiler string) string {
	return buildMPIProgram(t, "allreduce", compiler)
}

// buildWithPrefix builds a program against the MPI that is installed in the directory that a variable names.
func buildWithPrefix(t *testing.T, name, variable string) string {
	prefix := os.Getenv(variable)
	if prefix == "" {
		t.Skip("needs its prefix in " + variable)
	}

	lib := prefix + "/lib"
	return buildMPIProgram(t, name, "cc", "-I"+prefix+"/include", "-L"+lib, "-Wl,-rpath,"+lib, "-lmpi")
}

func expectOneJobOfFour(t *testing.T, output kit.Output) {
	t.Helper()

	if output.Status != 0 || !strings.Contains(output.Stdout, sumOfFourRanks) {
		t.Errorf("want %q: %+v", sumOfFourRanks, output)
	}
}

func TestMPICH(t *testing.T) {
	program := buildAllReduce(t, "mpicc.mpich")
	alone := newHost(t, "alone")

	expectOneJobOfFour(t, alone.gorun(nil, "-np", "4", program))
	expectOneJobOfFour(t, alone.gorun(nil, "-np", "4", "sh", "-c", program))

	// MPI_Abort's code becomes the job's status.
	expectOutput(t, alone.gorun(nil, "-np", "4", program, "42"), 42, "rank 3 on")
}

func TestMPICHAcrossNodes(t *testing.T) {
	program := buildAllReduce(t, "mpicc.mpich")

	// PMI crosses the link, but data goes through the shared kernel. Over UCX's TCP, MPICH 4.0 can hang in
	// MPI_Finalize, flushing to a peer that has stopped listening.
	outputs := onBoth(twoHosts(t), "-n", "2", "--timeout", "30s", "--env", "UCX_TLS=posix,self", program)
	expectOneJobOfFour(t, outputs[0])
	expectOutput(t, outputs[1], 0)
}

func TestMPICH5ConnectsByNameAcrossNodes(t *testing.T) {
	program := buildWithPrefix(t, "services", "MPICH_5")

	outputs := onBoth(twoHosts(t), "-n", "2", "--timeout", "1m", "--env", "UCX_TLS=posix,self", program)
	expectPrinted(t, outputs[0], "local=2 session=6 other_half=5,5 found=0\n")
	expectOutput(t, outputs[1], 0)
}

func TestMPICH5RunsInsideAPMIxJob(t *testing.T) {
	program := buildWithPrefix(t, "allreduce", "MPICH_5")

	underSlurm := []string{"PMIX_NAMESPACE=slurm.pmix.7.0", "PMIX_RANK=0"}
	expectOneJobOfFour(t, newHost(t, "alone").gorun(underSlurm, "-np", "4", program))
}
