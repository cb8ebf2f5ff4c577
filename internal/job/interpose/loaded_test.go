package interpose

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/tests/kit"
)

// fakeProc replaces /proc with an empty directory, and returns a function that writes a file in it.
func fakeProc(t *testing.T) func(path, content string) {
	t.Helper()

	procRoot = t.TempDir()
	t.Cleanup(func() { procRoot = "/proc" })

	return func(path, content string) {
		path = filepath.Join(procRoot, path)

		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
		if err != nil {
			t.Fatal(err)
		}
	}
}

func mapsLine(path string) string { return "7f00-7f10 r-xp 00000000 08:01 42    " + path + "\n" }

func TestMapsThatCannotBeReadProveNothing(t *testing.T) {
	write := fakeProc(t)
	library := kit.Fixture("saboteur.so")
	setup := &Setup{Libraries: []string{library}, plugin: &host.Client{Group: &host.Group{}}}
	maps := strconv.Itoa(os.Getpid()) + "/maps"

	if err := setup.CheckLoaded(os.Getpid()); !errors.Is(err, ErrUnverified) {
		t.Errorf("a live process without maps: %v", err)
	}

	write(maps, mapsLine("/usr/lib/libc.so.6"))

	if err := setup.CheckLoaded(os.Getpid()); err == nil || errors.Is(err, ErrUnverified) {
		t.Errorf("a process without the library: %v", err)
	}

	write(maps, mapsLine(library))

	if err := setup.CheckLoaded(os.Getpid()); err != nil {
		t.Errorf("a process with the library: %v", err)
	}

	ended := exec.Command("true")
	if err := ended.Run(); err != nil {
		t.Fatal(err)
	}

	if err := setup.CheckLoaded(ended.Process.Pid); err != nil {
		t.Errorf("a process that has ended: %v", err)
	}
}

func TestEvidenceComesFromTheProcessThatHasTheDriver(t *testing.T) {
	library := kit.Fixture("saboteur.so")
	cpuDriver := kit.Path("lib/gorun/cpu/libcuda.so.1")

	const realDriver = "/usr/lib/libcuda.so.580.1"

	for childMaps, want := range map[string]Evidence{
		mapsLine(library):                        {InterposerLoaded: true},
		mapsLine(library) + mapsLine(realDriver): {Driver: realDriver, InterposerLoaded: true},
		mapsLine(cpuDriver):                      {Driver: cpuDriver, IsCPUDriver: true}, // LD_PRELOAD was dropped
	} {
		write := fakeProc(t)
		write("10/maps", mapsLine(library))
		write("10/task/11/children", "20 ")
		write("20/maps", childMaps)

		var got Evidence

		(&Setup{Libraries: []string{library}}).examineTree(10, &got)

		if got != want {
			t.Errorf("%q: got %+v, want %+v", childMaps, got, want)
		}
	}
}
