package tenants

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gorun/gorun/internal/tenants"
	"github.com/gorun/gorun/tests/kit"
)

// shareTolerance, in percentage points, tells a limit that holds from one that does not.
const shareTolerance = 10

func TestACapCanBeRaisedAndLoweredBelowUse(t *testing.T) {
	t.Parallel()
	n := newNode(t)

	p := n.start(n.newJob("train", capped))
	p.expect("allocate 300", outOfMemory)
	n.awaitTenant("train", hasProcesses(1))

	expectText(t, n.gpu("limit", "train", "--gpu-memory", "512m").Stdout, "memory cap 512 MiB, no share, normal")
	p.expect("allocate 300", 0)
	p.expect("total", 512)
	p.expect("nvml-total", 512)

	lowered := n.gpu("limit", "train", "--gpu-memory", "128m")
	expectText(t, lowered.Stderr, "above its cap of 128 MiB", "new allocations are refused")
	p.expect("allocate 2", outOfMemory)
	p.expect("free", 0)
	p.expect("allocate 64", 0)

	expectText(t, p.Finish(), "lowered the job's cap on device 0 to 128 MiB")
}

func TestANewProcessInheritsAChangeButALaterRunDoesNot(t *testing.T) {
	t.Parallel()
	n := newNode(t)

	job := n.newJob("train", capped)
	first := n.start(job)
	n.awaitTenant("train", hasProcesses(1))
	n.gpu("limit", "train", "--gpu-memory", "128m")
	n.gpu("limit", "train", "--gpu-priority", "high")

	second := n.start(job)
	second.expect("total", 128)
	if got := n.awaitTenant("train", hasProcesses(2)); got.Priority != "high" {
		t.Errorf("the priority is %s", got.Priority)
	}

	first.Kill()
	second.Kill()
	n.start(job).expect("total", 256)
}

func TestAChangeOutlivesItsFile(t *testing.T) {
	t.Parallel()
	n := newNode(t)

	job := n.newJob("train", capped)
	first := n.start(job)
	n.awaitTenant("train", hasProcesses(1))
	n.gpu("limit", "train", "--gpu-memory", "128m")

	path := limitsFileOf(t, first)
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}

	isRestored := func() bool {
		info, err := os.Stat(path)
		return err == nil && info.Size() > 0 && info.Mode() == 0o600
	}
	if !eventually(isRestored) {
		t.Fatalf("%s was not restored", path)
	}

	first.expect("total", 128)
	n.start(job).expect("total", 128)
}

func limitsFileOf(t *testing.T, p process) string {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.Process.Pid))
	for _, link := range links {
		if path, _ := os.Readlink(link); strings.HasSuffix(path, ".limits") {
			return path
		}
	}

	t.Fatal("the process holds no limits file")
	return ""
}

func TestAStoppedTenantTakesAChangeWhenItResumes(t *testing.T) {
	t.Parallel()
	n := newNode(t)

	p := n.start(n.newJob("train", capped))
	n.awaitTenant("train", hasProcesses(1))

	if err := p.Process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	expectText(t, n.gpu("limit", "train", "--gpu-memory", "128m").Stderr, "1 process of train", "when it resumes")

	if err := p.Process.Signal(syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	n.awaitTenant("train", func(t tenants.Tenant) bool { return t.MemoryLimitBytes == 128*mebibyte })
}

func isNear(share, want float64) bool {
	return math.Abs(share-want) <= shareTolerance
}

func expectShare(t *testing.T, what string, got, want float64) {
	t.Helper()

	if !isNear(got, want) {
		t.Errorf("%s is %.1f%%, want %.0f%%", what, got, want)
	}
}

// showsShare is a condition to wait for: top shows the last second of wall time, in which the machine may have stalled.
func showsShare(want float64) func(tenants.Tenant) bool {
	return func(t tenants.Tenant) bool { return t.Scheduled && isNear(*t.ComputeUsedPercent, want) }
}

// The tests that measure shares do not call t.Parallel, so that they do not compete with the others for the CPU.
func TestAShareCanBeGivenChangedAndRemoved(t *testing.T) {
	n := newNode(t)

	p := n.start(n.newJob("train"))
	p.expect("busy 1", 0)
	n.awaitTenant("train", hasProcesses(1))

	for _, percent := range []float64{20, 45} {
		n.gpu("limit", "train", "--gpu-compute", fmt.Sprint(percent))
		expectShare(t, "the measured share", p.ask("share 1.3"), percent)

		shown := n.awaitTenant("train", showsShare(percent))
		if shown.ThrottledSeconds == 0 {
			t.Errorf("it was never throttled: %+v", shown)
		}
	}

	expectText(t, n.gpu("limit", "train", "--gpu-compute", "100").Stdout, "no share")
	if share := p.ask("share 0.5"); share < 45+shareTolerance {
		t.Errorf("without a limit it got %.1f%%", share)
	}
}

func TestAJobsProcessesDivideItsShareInTop(t *testing.T) {
	n := newNode(t)

	job := n.newJob("train", "CUDA_DEVICE_SM_LIMIT=40")
	n.start(job).expect("busy 1", 0)
	second := n.start(job)
	second.expect("busy 1", 0)
	second.ask("share 1.5")

	if shown := n.awaitTenant("train", showsShare(40)); shown.Processes != 2 {
		t.Errorf("got %+v", shown)
	}
}

func TestAPriorityCanBeChanged(t *testing.T) {
	n := newNode(t)

	n.start(n.newJob("serve")).expect("busy 1", 0)
	train := n.start(n.newJob("train"))
	train.expect("busy 1", 0)
	n.awaitTenant("serve", hasProcesses(1))
	n.awaitTenant("train", hasProcesses(1))

	n.gpu("limit", "train", "--gpu-priority", "high")
	ahead := train.ask("share 1")
	n.gpu("limit", "train", "--gpu-priority", "low")
	behind := train.ask("share 1")

	if ahead < 1.5*behind {
		t.Errorf("it got %.1f%% at high priority, and %.1f%% at low", ahead, behind)
	}
}

func TestAPriorityTurnsSchedulingOnOnlyBesideAnotherTenant(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	isScheduled := func(t tenants.Tenant) bool { return t.Scheduled }
	isUnscheduled := func(t tenants.Tenant) bool { return !t.Scheduled }

	n.start(n.newJob("serve", "CUDA_TASK_PRIORITY=0")).expect("busy 1", 0)
	n.awaitTenant("serve", isUnscheduled)

	train := n.start(n.newJob("train"))
	train.expect("busy 1", 0)
	n.awaitTenant("serve", isScheduled)

	train.Kill()
	n.awaitTenant("serve", isUnscheduled)
}

func TestWhatCannotBeChangedIsRefusedByName(t *testing.T) {
	t.Parallel()
	n := newNode(t)

	n.start(n.newJob("uncapped"))
	disabled := n.start(n.newJob("disabled", capped, "GPU_CORE_UTILIZATION_POLICY=disable"))
	n.awaitTenant("uncapped", hasProcesses(1))
	n.awaitTenant("disabled", hasProcesses(1))

	n.expectRefusal(2, "started with no memory limit", "limit", "uncapped", "--gpu-memory", "1g")
	n.expectRefusal(2, "POLICY=disable", "limit", "disabled", "--gpu-memory", "1g", "--gpu-priority", "high")
	n.expectRefusal(2, `did you mean "uncapped"`, "limit", "uncaped", "--gpu-compute", "50")
	disabled.expect("total", 256)
}

func TestJobsOfOneNameAreToldApartByIDOrPod(t *testing.T) {
	t.Parallel()
	n := newNode(t)

	a := n.start(n.newJob("python", capped, "POD_NAME=a", "POD_NAMESPACE=team"))
	b := n.start(n.newJob("python", capped, "POD_NAME=b", "POD_NAMESPACE=team"))
	n.awaitTenant("python", func(t tenants.Tenant) bool { return t.Pod == "a" })
	id := n.awaitTenant("python", func(t tenants.Tenant) bool { return t.Pod == "b" }).ID

	n.expectRefusal(2, "names 2 jobs", "limit", "python", "--gpu-memory", "64m")
	n.gpu("limit", "team/a", "--gpu-memory", "100m")
	n.gpu("limit", id, "--gpu-memory", "200m")
	a.expect("total", 100)
	b.expect("total", 200)
}

func TestAnotherUserSeesATenantButCannotChangeIt(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can run a command as another user")
	}

	// The checkout and the test's own directories may be closed to other users.
	public, err := os.MkdirTemp("/tmp", "gorun-test")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(public) })

	if err := kit.Run(nil, "sh", "-c", `cp "$0" "$1" && chmod 755 "$1"`, kit.Gorun(), public).Err(); err != nil {
		t.Fatal(err)
	}

	n := &node{t: t, dir: public, env: []string{tenants.DirVariable + "=" + public}}
	p := n.start(n.newJob("train", capped))
	n.awaitTenant("train", hasProcesses(1))

	asNobody := func(args ...string) kit.Output {
		command := []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", public + "/gorun", "gpu"}
		return kit.Run(n.env, append(command, args...)...)
	}
	expectText(t, asNobody("top").Stdout, "train")

	refused := asNobody("limit", "train", "--gpu-memory", "64m")
	if refused.Status != 1 {
		t.Errorf("got %+v", refused)
	}
	expectText(t, refused.Stderr, "permission denied; only root and the job's own user may")
	p.expect("total", 256)
}

func TestAShareThatCannotBeAddedIsAnErrorAndHarmsNobody(t *testing.T) {
	t.Parallel()
	n := newNode(t)

	p := n.start(n.newJob("train", "CUDA_DEVICE_MEMORY_SHARED_CACHE="+t.TempDir()+"/missing/cache"))
	n.awaitTenant("train", hasProcesses(1))
	n.expectRefusal(1, "could not take a share", "limit", "train", "--gpu-compute", "30")

	if share := p.ask("share 0.1"); share == 0 {
		t.Error("its kernels no longer run")
	}
	if stderr := p.Finish(); strings.Count(stderr, "cannot use") != 1 {
		t.Errorf("it must say why, once: %s", stderr)
	}
}
