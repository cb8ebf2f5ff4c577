//go:build peers

package peers

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// quickStart keeps Open MPI from probing for networks that a test's host does not have, which takes seconds.
var quickStart = []string{"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=^ofi,uct,openib", "OMPI_MCA_osc=^ucx"}

// builder compiles one of the programs in testdata.
type builder func(t *testing.T, name string) string

// forEachOpenMPI runs a test with Open MPI 4, which is the system's, and with Open MPI 5.
func forEachOpenMPI(t *testing.T, test func(t *testing.T, build builder)) {
	t.Setenv("MPIEXEC_TIMEOUT", "60")

	for _, variable := range quickStart {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}

	t.Run("4", func(t *testing.T) {
		test(t, func(t *testing.T, name string) string { return buildMPIProgram(t, name, "mpicc.openmpi") })
	})
	t.Run("5", func(t *testing.T) {
		test(t, func(t *testing.T, name string) string { return buildWithPrefix(t, name, "OPEN_MPI_5") })
	})
}

func expectPrinted(t *testing.T, output kit.Output, want string) {
	t.Helper()

	if output.Status != 0 || !strings.Contains(output.Stdout, want) {
		t.Errorf("want %q: %+v", want, output)
	}
}

func TestOpenMPIOnOneNode(t *testing.T) {
	forEachOpenMPI(t, func(t *testing.T, build builder) {
		const want = "local=4 session=6 other_half=5,5 found=0\n"

		program := build(t, "services")
		alone := newHost(t, "alone")

		expectPrinted(t, alone.gorun(nil, "-np", "4", program), want)

		// Behind a script, nothing shows that it is Open MPI. gorun's own place in a PMIx job must not confuse it.
		underSlurm := []string{
			"PMIX_NAMESPACE=slurm.pmix.7.0", "PMIX_RANK=0", "PMIX_GDS_MODULE=ds12",
			"PMIX_SERVER_URI51=pmix-server.1;tcp4://127.0.0.1:1", "PMIX_SERVER_URI41=pmix-server.1;tcp4://127.0.0.1:1",
		}
		expectPrinted(t, alone.gorun(underSlurm, "-np", "4", "sh", "-c", program+"; true"), want)

		appnum := build(t, "appnum")
		output := alone.gorun(nil, "-n", "1", appnum, "first", ":", "-n", "2", appnum, "second")
		expectPrinted(t, output, "first: rank 0 of 3, program 0\n")
		expectPrinted(t, output, "second: rank 2 of 3, program 1\n")
	})
}

// The two hosts have one name and one /dev/shm, so this also shows that their shared memory is kept apart.
func TestOpenMPIAcrossNodes(t *testing.T) {
	forEachOpenMPI(t, func(t *testing.T, build builder) {
		hosts := twoHosts(t)

		outputs := onBoth(hosts, "-n", "2", build(t, "services"))
		expectPrinted(t, outputs[0], "local=2 session=6 other_half=5,5 found=0\n")
		expectOutput(t, outputs[1], 0)

		// Here a rank asks for another's address only when it needs it.
		outputs = onBoth(hosts, "-n", "2", "--mca", "pmix_base_async_modex", "1",
			"--mca", "pmix_base_collect_data", "0", build(t, "allreduce"))
		expectOneJobOfFour(t, outputs[0])
		expectOutput(t, outputs[1], 0)
	})
}

func TestOpenMPIOverSSH(t *testing.T) {
	program := buildWithPrefix(t, "services", "OPEN_MPI_5")

	args := []string{"-H", "node1:3,node2:1", "--timeout", "1m"}
	for _, variable := range quickStart {
		args = append(args, "-x", variable)
	}

	output := kit.Run(nil, gorunIn(startLab(t, 3), append(args, program)...)...)
	expectPrinted(t, output, "local=3 session=6 other_half=5,5 found=0\n")
}

func TestOpenMPIFailuresNameTheirRank(t *testing.T) {
	forEachOpenMPI(t, func(t *testing.T, build builder) {
		program := build(t, "services")
		alone := newHost(t, "alone")
		run := func(argv ...string) kit.Output {
			return alone.gorun(nil, append([]string{"-np", "2"}, argv...)...)
		}

		expectOutput(t, run(build(t, "allreduce"), "42"), 42, "rank 1 on", "MPI_ABORT was invoked on rank 1")
		expectOutput(t, run(program, "abort-with-0"), 1, "rank 1 on", "called MPI_Abort with code 0")
		expectOutput(t, run(program, "bad-call"), 6, "rank 1 on", "MPI_ERR_RANK")
		expectOutput(t, run(program, "exit"), 1, "rank 1 on", "ended without calling MPI_Finalize")
		expectOutput(t, run(program, "spawn"), 1, "rank 1 on", "MPI_Comm_spawn, which gorun does not offer")
		expectOutput(t, run("sh", "-c", `[ $RANK = 1 ] || `+program), 1, "rank 1 on", "without calling MPI_Init")
	})
}

func TestOpenMPINeverRunsAsJobsOfOneRank(t *testing.T) {
	forEachOpenMPI(t, func(t *testing.T, build builder) {
		program := build(t, "allreduce")
		alone := newHost(t, "alone")

		noLibrary := alone.gorun([]string{"GORUN_PMIX_LIB=/no/libpmix.so.2"}, "-np", "2", "sh", "-c", program)
		expectOutput(t, noLibrary, 1, "/no/libpmix.so.2", "install libpmix2")

		// In a network namespace of its own, a rank cannot reach gorun's port. So nobody removes its shared memory.
		ownDir := []string{"OMPI_MCA_btl_sm_backing_directory=" + t.TempDir()}

		cutOff := alone.gorun(ownDir, "-np", "2", "unshare", "--net", "sh", "-c", "ip link set lo up && "+program)
		if cutOff.Status <= 0 {
			t.Errorf("ranks that cannot reach PMIx succeeded: %+v", cutOff)
		}

		succeed(t, alone.ip("address", "flush", "dev", "lo")...)

		noLoopback := alone.gorun(nil, "-np", "2", "sh", "-c", program)
		if noLoopback.Status <= 0 || noLoopback.Stdout+noLibrary.Stdout != "" {
			t.Errorf("a rank ran alone: %+v, %+v", noLoopback, noLibrary)
		}
	})
}

func TestOpenMPI4RunsWithoutOpenPMIx(t *testing.T) {
	program := buildAllReduce(t, "mpicc.openmpi")

	expectOneJobOfFour(t, newHost(t, "alone").gorun([]string{"GORUN_PMIX_LIB=/no/libpmix.so.2"}, "-np", "4", program))
}

// The script has killed gorun by the time that it prints what is left of the job.
func TestAKilledJobLeavesNoPMIxHelperOrSharedMemory(t *testing.T) {
	const script = `
		gorun=$1 program=$2 dir=$3
		"$gorun" -np 2 --mca btl_vader_backing_directory "$dir/shm" --mca btl_sm_backing_directory "$dir/shm" \
			"$program" wait >"$dir/out" &
		until grep -q waiting "$dir/out"; do sleep 0.05; done

		helper=$(pgrep -P $! -f __pmix)
		echo "before: $(ls "$dir/shm" | wc -l) files"
		kill -KILL $!

		while ps -o stat= -p "$helper" | grep -qv Z; do sleep 0.05; done
		echo "after: $(ls "$dir/shm" | wc -l) files"`

	forEachOpenMPI(t, func(t *testing.T, build builder) {
		dir := t.TempDir()
		check(t, os.Mkdir(filepath.Join(dir, "shm"), 0o700))

		output := kit.Run(nil, "ip", "netns", "exec", string(newHost(t, "alone")),
			"timeout", "1m", "bash", "-ec", script, "bash", kit.Gorun(), build(t, "services"), dir)
		expectPrinted(t, output, "before: 2 files\nafter: 0 files\n")
	})
}

func TestOurPMIxDeclarationsMatchOpenPMIx(t *testing.T) {
	describe := func(flags ...string) string {
		return succeed(t, buildMPIProgram(t, "pmix_abi", "cc", flags...))
	}

	ours := describe("-include", kit.Path("native/pmix/abi.h"))
	includeDir := strings.TrimSpace(succeed(t, "pkg-config", "--variable=includedir", "pmix"))

	if theirs := describe("-I"+includeDir, "-include", "pmix_server.h"); ours != theirs {
		t.Errorf("ours:\n%s\nOpenPMIx's:\n%s", ours, theirs)
	}
}
