package cpudriver

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/native"
	"github.com/gorun/gorun/tests/kit"
)

func sharedDevice(dir string) []string {
	return []string{
		kit.CPUDriver(),
		"GORUN_CPU_DEVICE_DIR=" + dir,
		"GORUN_CPU_MEMORY=268435456",
		"GORUN_CPU_LINK_SPEED=1000000000",
	}
}

func TestProcessesShareADevice(t *testing.T) {
	scenarios := []string{
		"shared_capacity", "shared_race", "shared_orphan", "shared_neighbour", "shared_resume", "shared_meeting",
		"shared_time kernel", "shared_time graph", "shared_time copy", "shared_time blocking-copy",
	}

	// Each scenario also starts from whatever the killed processes of the last one left in the file.
	env := sharedDevice(filepath.Join(t.TempDir(), "made on demand"))
	for _, scenario := range scenarios {
		t.Run(scenario, func(t *testing.T) {
			if err := kit.Scenario(env, strings.Fields(scenario)...).Err(); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestASharedDeviceSaysWhyItCannotBeUsed(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}

	cases := []struct{ scenario, setting, want string }{
		{"shared_size_conflict", "GORUN_CPU_DEVICES=1", "the same GORUN_CPU_MEMORY"},
		{"context_stack", "GORUN_CPU_DEVICE_DIR=" + file, file + ": Not a directory"},
		{"context_stack", "GORUN_CPU_LINK_SPEED=fast", "GORUN_CPU_LINK_SPEED must be a number"},
	}
	for _, c := range cases {
		output := kit.Scenario(append(sharedDevice(t.TempDir()), c.setting), c.scenario)
		if !strings.Contains(output.Stderr, c.want) {
			t.Errorf("with %s, got %q, want %q", c.setting, output.Stderr, c.want)
		}
	}
}

func TestTheTimeSlicePolicy(t *testing.T) {
	compiler, err := native.Compiler()
	if err != nil {
		t.Fatal(err)
	}

	program := filepath.Join(t.TempDir(), "slices")
	sources := []string{kit.Path("tests/cpudriver/testdata/slices.c"), kit.Path("native/cpudriver/slice.c")}
	if err := kit.Run(nil, slices.Concat(compiler, []string{"-O1", "-o", program}, sources)...).Err(); err != nil {
		t.Fatal(err)
	}

	if err := kit.Run(nil, program).Err(); err != nil {
		t.Error(err)
	}
}
