//go:build peers

package peers

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// scenario is a command line that must do the same under gorun as under torchrun.
type scenario struct {
	name string
	env  []string
	// args are split at spaces. NODE is each node's index, ADDRESS its address, and HOSTS true on node 0.
	args     string
	twoNodes bool
	ranks    int // how many ranks must have run, over all attempts
	// chosen lists the variables whose values each launcher chooses for itself here.
	chosen []string
}

var (
	// In most scenarios on one node, each launcher names the job and finds a port.
	ownRendezvous = []string{"MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID"}

	scenarios = []scenario{
		{
			name: "defaults, and the local_rank macro",
			args: "--nproc-per-node 2 observe.py " +
				"--out=${local_rank}.txt $local_rank $${local_rank} $local_ranks ${x} -n",
			ranks:  2,
			chosen: ownRendezvous,
		},
		{
			name: "PET variables, a module, and a given port",
			env:  []string{"PET_NPROC_PER_NODE=2", "PET_MODULE=1", "PET_ROLE=lost", "OMP_NUM_THREADS=3"},
			args: "--role trainer --master_port 12345 --rdzv_id job --signals-to-handle SIGTERM,SIGUSR1 " +
				"--logs-specs default --event-log-handler null --start-method fork --monitor-interval 0.1 observe",
			ranks: 2,
		},
		{
			name: "tee, redirects and filters",
			env:  []string{"TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE=<${role_name} $rank/${local_rank} $$ $x>"},
			args: "--rdzv-endpoint 127.0.0.1:12345 --rdzv-id job --nproc-per-node 4 --log-dir logs " +
				"-t 0:3,1:1,3:3 -r3 --local-ranks-filter 0,1,2 " +
				"--duplicate-stdout-filters a,,,none --duplicate_stderr_filters warn observe.py",
			ranks: 4,
		},
		{
			name: "virtual local ranks, and a script without .py",
			env:  []string{"CUDA_VISIBLE_DEVICES=3, GPU-ab", "TORCH_NCCL_ASYNC_ERROR_HANDLING=0"},
			args: "--nnode=1:2 --rdzv-backend c10d --rdzv-endpoint localhost:0 --rdzv-id job --local-addr 127.0.0.1 " +
				"--rdzv-conf last_call_timeout=1,is_host=1,read_timeout=120 --nproc_per 2 --virtual-local-rank " +
				"-t3 --log-dir /dev/null entry ${local_rank}",
			ranks:  2,
			chosen: []string{"MASTER_PORT", "TORCHELASTIC_ERROR_FILE"},
		},
		{
			name:   "a restart, and a directory as the script",
			env:    []string{"FAIL_IN_ATTEMPT=0"},
			args:   "--standalone --max-restarts 1 --log-dir logs --tee 3 app",
			ranks:  2,
			chosen: ownRendezvous,
		},
		{
			name:   "a failure, and the launcher's own error file",
			env:    []string{"FAIL_IN_ATTEMPT=0", "TORCHELASTIC_ERROR_FILE=cause.json"},
			args:   "--no-python python observe.py",
			ranks:  1,
			chosen: ownRendezvous,
		},
		{
			name: "two nodes, static",
			args: "--nnodes 2 --node-rank NODE --master-addr 192.0.2.1 --master-port 12345 --rdzv-id job " +
				"--nproc-per-node 2 --tee 3 --log-dir logs observe.py ${local_rank}",
			twoNodes: true,
			ranks:    4,
		},
		{
			name: "two nodes, c10d",
			args: "--nnodes 2 --rdzv-backend c10d --rdzv-endpoint 192.0.2.1 --rdzv-id job --rdzv-conf is_host=HOSTS " +
				"--local-addr ADDRESS --nproc-per-node 2 observe.py",
			twoNodes: true,
			ranks:    4,
			chosen:   []string{"MASTER_PORT"},
		},
	}
)

func TestGorunDoesWhatTorchrunDoes(t *testing.T) {
	for i, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			hosts := []host{newHost(t, "diff"+strconv.Itoa(i))}
			if s.twoNodes {
				pair := twoHosts(t)
				hosts = pair[:]
			}

			want := s.run(t, hosts, torchTool(t, "torchrun"))
			got := s.run(t, hosts, kit.Gorun())

			all := maps.Clone(want)
			maps.Copy(all, got)

			for _, subject := range slices.Sorted(maps.Keys(all)) {
				ours, inOurs := got[subject]
				theirs, inTheirs := want[subject]
				isSame := ours == theirs && inOurs == inTheirs

				if !isSame && !s.mayDiffer(subject, inOurs, inTheirs) {
					t.Errorf("%s (present: %t, %t)\n   gorun: %q\ntorchrun: %q",
						subject, inOurs, inTheirs, ours, theirs)
				}
			}
		})
	}
}

var mpiVariable = regexp.MustCompile(`^(PMI|PMIX|MPI|MPIR|OMPI)_`)

// mayDiffer holds the differences that docs/guides/move-from-torchrun-or-mpirun.md lists.
func (s scenario) mayDiffer(subject string, inOurs, inTheirs bool) bool {
	_, variable, _ := strings.Cut(subject, " $")

	switch {
	case !inOurs:
		return variable == "TORCHINDUCTOR_CACHE_DIR" // set by importing torch, which torchrun does
	case !inTheirs:
		isForMPI := mpiVariable.MatchString(variable)
		isUnaskedLog := strings.HasSuffix(subject, "/stdout.log") || strings.HasSuffix(subject, "/stderr.log")

		return isForMPI || isUnaskedLog || variable == "PYTHONUNBUFFERED"
	case variable == "TORCHELASTIC_USE_AGENT_STORE":
		return true
	case variable == "TORCHELASTIC_SIGNALS_TO_HANDLE":
		return !strings.Contains(s.args, "--signals-to-handle")
	case variable == "TORCHELASTIC_ERROR_FILE" && !strings.Contains(s.args, "--log-dir"):
		return true
	default:
		return slices.Contains(s.chosen, variable)
	}
}

// torchTool returns a program of the Python environment that has PyTorch.
func torchTool(t *testing.T, name string) string {
	t.Helper()

	python := os.Getenv("PYTHON_EXEC")
	if !filepath.IsAbs(python) {
		t.Fatal("set PYTHON_EXEC to the full path of a Python with PyTorch")
	}

	return filepath.Join(filepath.Dir(python), name)
}

// run starts the launcher on each host, in a directory of its own, and returns what it did.
func (s scenario) run(t *testing.T, hosts []host, launcher string) observation {
	t.Helper()

	dirs := make([]string, len(hosts))
	outputs := make([]kit.Output, len(hosts))

	var nodes sync.WaitGroup

	for node, h := range hosts {
		dirs[node] = newJobDir(t)

		args := strings.NewReplacer(
			"NODE", strconv.Itoa(node),
			"HOSTS", strconv.FormatBool(node == 0),
			"ADDRESS", "192.0.2."+strconv.Itoa(node+1),
		).Replace(s.args)

		nodes.Go(func() { outputs[node] = launchOn(t, h, dirs[node], s.env, launcher, strings.Fields(args)) })
	}

	nodes.Wait()

	seen := observation{}
	ranks := 0

	for node, dir := range dirs {
		ranks += seen.addNode(t, "node "+strconv.Itoa(node), dir, outputs[node])
	}

	if ranks != s.ranks {
		t.Fatalf("%s ran %d ranks, want %d: %+v", launcher, ranks, s.ranks, outputs)
	}

	return seen
}

// launchOn runs a launcher in a host's namespace. The host is called localhost, since torchrun
// needs a name that resolves.
func launchOn(t *testing.T, h host, dir string, env []string, launcher string, args []string) kit.Output {
	common := []string{
		"GORUN_TOKEN=peers",
		"GLOO_SOCKET_IFNAME=wire",
		"PATH=" + torchTool(t, "") + ":" + os.Getenv("PATH"),
		"PYTHONDONTWRITEBYTECODE=1",
		"TMPDIR=" + filepath.Dir(dir),
	}
	enter := []string{"unshare", "--uts", "sh", "-c", `hostname localhost && cd "$0" && exec "$@"`, dir, launcher}
	argv := slices.Concat([]string{"ip", "netns", "exec", string(h)}, enter, args)

	return kit.Run(slices.Concat(common, env), argv...)
}

// newJobDir returns a directory with observe.py under each of the names that the scenarios use.
func newJobDir(t *testing.T) string {
	t.Helper()

	dir := t.TempDir()
	script := kit.Path("tests/peers/testdata/observe.py")

	for _, name := range []string{"observe.py", "entry", "app/__main__.py"} {
		succeed(t, "install", "-D", "-m", "644", script, filepath.Join(dir, name))
	}

	return dir
}

// A script may name the --master-port that it was launched with, in place of reading MASTER_PORT.
func TestTCPInitOnTheMasterPort(t *testing.T) {
	const script = `
import datetime, os, sys, torch.distributed as dist
dist.init_process_group("gloo", init_method="tcp://192.0.2.1:12345", rank=int(os.environ["RANK"]), world_size=2,
                        timeout=datetime.timedelta(seconds=60))
dist.barrier()
print("attempt", os.environ["TORCHELASTIC_RESTART_COUNT"], flush=True)
dist.barrier()
sys.exit(os.environ["TORCHELASTIC_RESTART_COUNT"] == "0")`

	var nodes sync.WaitGroup

	for node, h := range twoHosts(t) {
		flags := "--nnodes 2 --master-addr 192.0.2.1 --master-port 12345 --max-restarts 1 --node-rank "
		args := append(strings.Fields(flags+strconv.Itoa(node)), "python", "-c", script)
		dir := t.TempDir()

		nodes.Go(func() {
			output := launchOn(t, h, dir, nil, kit.Gorun(), args)
			if output.Status != 0 || output.Stdout != "attempt 0\nattempt 1\n" {
				t.Errorf("node %d: %+v", node, output)
			}
		})
	}

	nodes.Wait()
}

func TestTorchsWatchdogTimerEndsAHungRank(t *testing.T) {
	const script = `
import os, time, torch.distributed.elastic.timer as timer
timer.configure(timer.FileTimerClient(os.environ["TORCHELASTIC_TIMER_FILE"]))
with timer.expires(after=600, scope="quick"):
    pass
with timer.expires(after=0.1, scope="hung"):
    time.sleep(60)`

	env := []string{"TORCHELASTIC_ENABLE_FILE_TIMER=1"}

	output := launchOn(t, newHost(t, "timer"), t.TempDir(), env, kit.Gorun(), []string{"python", "-c", script})
	if output.Status != 137 || !strings.Contains(output.Stderr, `timer "hung"`) {
		t.Errorf("%+v", output)
	}
}
