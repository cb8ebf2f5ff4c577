package tenants

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gorun/gorun/internal/tenants"
	"github.com/gorun/gorun/tests/kit"
)

func TestTopShowsEachTenantAndTheProcessesOutside(t *testing.T) {
	t.Parallel()
	n := newNode(t)

	train := n.newJob("train", capped, "CUDA_DEVICE_SM_LIMIT=25", "CUDA_TASK_PRIORITY=2")
	first := n.start(train)
	first.expect("allocate 100", 0)
	second := n.start(train) // only now, since processes are listed in the order in which they joined
	second.expect("allocate 64", 0)
	second.expect("allocate 128", outOfMemory)

	n.start(n.newJob("serve", "POD_NAME=serve-0", "POD_NAMESPACE=prod")).expect("allocate 40", 0)
	n.start(nil).expect("allocate 50", 0)
	n.start(nil).expect("allocate 30", 0)

	got := n.awaitTenant("train", func(t tenants.Tenant) bool { return uses(164)(t) && t.RefusedAllocations == 1 })
	if got.MemoryLimitBytes != 256*mebibyte || got.ComputeLimitPercent != 25 || got.Priority != "low" {
		t.Errorf("train has the wrong limits: %+v", got)
	}
	if !slices.Equal(got.PIDs, []int{first.Process.Pid, second.Process.Pid}) {
		t.Errorf("train has the PIDs %v", got.PIDs)
	}

	// It has no cap, so its memory is NVML's figure.
	if got := n.awaitTenant("serve", uses(40)); got.Owner() != "prod/serve-0" || got.MemoryLimitBytes != 0 {
		t.Errorf("serve is %+v", got)
	}
	if got := n.awaitTenant(tenants.OutsideName, uses(80)); got.Processes != 2 || !got.Outside {
		t.Errorf("outside is %+v", got)
	}

	table := n.gpu("top")
	row := regexp.MustCompile(`(?m)^0 +train +[0-9a-f]{8} +\S+ +2 +low +[\d.]+ MiB +256 MiB +- +0% +25% +0% +1$`)
	if !row.MatchString(table.Stdout) {
		t.Errorf("no row for train in:\n%s", table.Stdout)
	}
	expectText(t, table.Stderr, "do not hold against the 2 processes outside")
}

func TestAJobOfGorunsIsNamedAfterItsProgram(t *testing.T) {
	t.Parallel()
	n := newNode(t)

	job := n.startCommand(nil, kit.Gorun(), "--device", "cpu", "--interposer", "optimized", "--gpu-memory", "25%",
		"--", kit.Fixture("limits"), "tenant")
	n.awaitTenant("limits", func(t tenants.Tenant) bool { return t.MemoryLimitBytes == 256*mebibyte })

	n.gpu("limit", "limits", "--gpu-memory", "50%")
	job.expect("total", 512)
}

func TestAJobHasARowOnEachOfItsGPUs(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.env = append(n.env, "GORUN_CPU_DEVICES=3")

	job := n.newJob("train", capped)
	n.start(job, "0")
	n.start(job, "2")

	snapshot := n.await("two rows", func(s tenants.Snapshot) bool {
		return len(s.Tenants) == 2 && !s.Tenants[0].Outside && !s.Tenants[1].Outside
	})
	rows := snapshot.Tenants
	if len(snapshot.GPUs) != 3 || rows[0].ID != rows[1].ID || rows[1].GPU != snapshot.GPUs[2].UUID {
		t.Errorf("got %+v", snapshot)
	}
}

func TestAStoppedTenantStaysAndADeadOneGoes(t *testing.T) {
	t.Parallel()
	n := newNode(t)

	p := n.start(n.newJob("train", capped))
	p.expect("allocate 100", 0)
	n.awaitTenant("train", uses(100))

	if err := p.Process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	n.awaitTenant("train", func(t tenants.Tenant) bool { return t.Stopped && uses(100)(t) })

	p.Kill()
	if left := n.top().Tenants; len(left) != 0 {
		t.Errorf("still shown: %+v", left)
	}

	// The next tenant removes the dead one's file, and then its own.
	next := n.start(n.newJob("next", capped))
	n.awaitTenant("next", hasProcesses(1))
	next.Finish()

	if files, _ := filepath.Glob(n.dir + "/*.status"); len(files) != 0 {
		t.Errorf("left behind: %q", files)
	}
}

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	n := newNode(t)

	n.start(n.newJob("a\"b\\c\n\x1b[2J\td\xff\u202e模型"))
	n.awaitTenant("a\"b\\c��[2J�d��模型", hasProcesses(1))

	if table := n.gpu("top").Stdout; strings.ContainsAny(table, "\x1b\t\u202e") {
		t.Errorf("the table has a control character: %q", table)
	}
	expectText(t, n.gpu("metrics").Stdout, `tenant="a\"b\\c��[2J�d��模型"`)
}

func TestGarbageInTheNodeDirectoryHidesNoTenantAndLiftsNoCap(t *testing.T) {
	t.Parallel()
	n := newNode(t)

	p := n.start(n.newJob("train", capped))
	p.expect("busy 1", 0)
	n.awaitTenant("train", hasProcesses(1))

	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(syscall.Mkfifo(n.dir+"/fifo.v1.status", 0o666))
	check(os.Mkdir(n.dir+"/directory.v1.status", 0o777))
	check(os.Symlink("loop.v1.status", n.dir+"/loop.v1.status"))

	random := rand.NewChaCha8([32]byte{1})
	entries, err := os.ReadDir(n.dir)
	check(err)

	for _, entry := range entries {
		if entry.Type().IsRegular() {
			garbage := make([]byte, 5000)
			_, _ = random.Read(garbage) // it cannot fail
			check(os.WriteFile(filepath.Join(n.dir, entry.Name()), garbage, 0o666))
		}
	}
	n.awaitTenant("train", hasProcesses(1))
	p.expect("allocate 300", outOfMemory)

	files, _ := filepath.Glob(n.dir + "/*")
	for _, file := range files {
		check(os.Remove(file))
	}
	n.awaitTenant("train", func(t tenants.Tenant) bool { return t.RefusedAllocations == 1 })
}

func TestAnEmptyNodeAndBadCommandLines(t *testing.T) {
	t.Parallel()
	n := newNode(t)

	expectText(t, n.gpu("top").Stdout, "No job is using a GPU")
	expectText(t, n.gpu("top", "--json").Stdout, `"schema": 1`, `"tenants": []`)
	expectText(t, n.gpu("metrics").Stdout, "\ngorun_tenants 0\n")

	n.expectRefusal(2, "needs one of top, limit, metrics")
	n.expectRefusal(2, "takes no argument", "top", "train")
	n.expectRefusal(2, "--interval", "top", "--interval", "soon")
	n.expectRefusal(2, "is not PORT or HOST:PORT", "metrics", "--listen", "70000")
	n.expectRefusal(2, "nothing to change", "limit", "train")
	n.expectRefusal(2, "smallest cap is 1 MiB", "limit", "train", "--gpu-memory", "4096")
	n.expectRefusal(2, "there is no tenant", "limit", "train", "--gpu-compute", "50")
}

func TestAProgramCalledGPUStillRunsAfterAFlag(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/gpu", []byte("#!/bin/sh\necho mine $1\n"), 0o755); err != nil {
		t.Fatal(err)
	}

	output := kit.Run([]string{"PATH=" + dir + ":" + os.Getenv("PATH")}, kit.Gorun(), "--nproc", "1", "gpu", "top")
	if output.Stdout != "mine top\n" {
		t.Errorf("got %+v", output)
	}
}
