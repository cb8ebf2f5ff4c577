package tenants

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gorun/gorun/internal/node/telemetry"
)

const testUUID = "GPU-test"

// fakeNVML has one GPU, with these processes.
type fakeNVML []telemetry.ProcessUsage

func (fakeNVML) UUIDs() []string { return []string{testUUID} }

func (f fakeNVML) Usage(uuid string) (telemetry.Usage, bool) {
	return telemetry.Usage{Processes: f}, uuid == testUUID
}

func listed(pid int, bytes int64, busyPercent float64) telemetry.ProcessUsage {
	return telemetry.ProcessUsage{PID: pid, UsedBytes: &bytes, BusyPercent: &busyPercent}
}

func readerOf(nvml NVML, dirs ...string) *Reader {
	return &Reader{dirs: func() []string { return dirs }, nvml: func() NVML { return nvml }, history: newHistory()}
}

// holdFile writes a status file, and locks it as a living process in another PID namespace would appear to.
func holdFile(t *testing.T, dir string, content []byte) {
	file, err := os.CreateTemp(dir, "*"+statusSuffix)
	if err != nil {
		t.Fatal(err)
	}

	t.Cleanup(func() { file.Close() })

	if _, err := file.Write(content); err != nil {
		t.Fatal(err)
	}

	if err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		t.Fatal(err)
	}
}

func publish(t *testing.T, dir string, job uint64, flags uint32, gpu gpuRecord) {
	record := processRecord{Magic: statusMagic, Job: job << 32, UpdatedAt: monotonicNow(), Flags: flags, GPUCount: 1}
	copy(record.Name[:], fmt.Sprint("job", job))
	copy(gpu.UUID[:], testUUID)

	content, _ := binary.Append(nil, binary.NativeEndian, record)
	content, _ = binary.Append(content, binary.NativeEndian, gpu)
	holdFile(t, dir, content)
}

func describeRows(snapshot Snapshot) string {
	var rows []string

	for _, t := range snapshot.Tenants {
		row := fmt.Sprintf("%s x%d", t.Name, t.Processes)
		if t.MemoryUsedBytes != nil {
			row += fmt.Sprintf(" %dB", *t.MemoryUsedBytes)
		}

		if t.ComputeUsedPercent != nil {
			row += fmt.Sprintf(" %g%%", *t.ComputeUsedPercent)
		}

		rows = append(rows, row)
	}

	return strings.Join(rows, ", ")
}

func TestWhatIsOutsideWhenPIDsDoNotMatch(t *testing.T) {
	capped := gpuRecord{LimitBytes: 1000, UsedBytes: 400, SwappedBytes: 100}
	foundItself := gpuRecord{LimitBytes: 1000, UsedBytes: 300, NVMLPID: 7}

	tests := []struct {
		name string
		gpu  gpuRecord
		nvml fakeNVML
		want string
	}{
		{
			"it knows its host PID", foundItself,
			fakeNVML{listed(7, 300, 20), listed(8, 50, 5)},
			"job1 x1 300B 20%, (outside) x1 50B 5%",
		},
		{"it is alone", capped, fakeNVML{listed(7, 300, 20)}, "job1 x1 400B"},
		{
			"every PID is the same", capped,
			fakeNVML{listed(1, 300, 20), listed(1, 50, 20)},
			"job1 x1 400B, (outside) x1 50B",
		},
		{
			"its memory is not known",
			gpuRecord{},
			fakeNVML{listed(7, 300, 20), listed(8, 50, 5)},
			"job1 x1, (outside) x1",
		},
		{"NVML lists nothing", capped, nil, "job1 x1 400B"},
	}

	for _, test := range tests {
		dir := t.TempDir()
		publish(t, dir, 1, 0, test.gpu)

		if got := describeRows(readerOf(test.nvml, dir).Read()); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestMistakesAreWarnedOf(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	publish(t, first, 1, flagIsScheduled|flagDefaultCache, gpuRecord{LimitBytes: 1})
	publish(t, second, 2, flagDefaultCache, gpuRecord{LimitBytes: 1})

	notADirectory := filepath.Join(first, "file")
	if err := os.WriteFile(notADirectory, nil, 0o644); err != nil {
		t.Fatal(err)
	}

	warnings := strings.Join(readerOf(noNVML{}, first, second, notADirectory).Read().Warnings, "\n")
	for _, want := range []string{"different node directories", "2 tenants use the default cache", "may be missing"} {
		if !strings.Contains(warnings, want) {
			t.Errorf("no %q in %q", want, warnings)
		}
	}
}

func TestAnyFiguresInAStatusFileStayInRange(t *testing.T) {
	const files = 200

	dir := t.TempDir()
	random := rand.NewChaCha8([32]byte{17})

	for range files {
		content := make([]byte, maxStatusBytes)
		_, _ = random.Read(content) // it cannot fail

		var record processRecord

		_, _ = binary.Decode(content, binary.NativeEndian, &record)
		record.Magic = statusMagic
		record.GPUCount = 1
		_, _ = binary.Encode(content, binary.NativeEndian, record)
		holdFile(t, dir, content)
	}

	snapshot := readerOf(noNVML{}, dir).Read()
	if len(snapshot.Tenants) != files {
		t.Fatalf("got %d tenants", len(snapshot.Tenants))
	}

	for _, row := range snapshot.Tenants {
		isPrintable := printable(row.Name+row.Owner()+row.GPU) == row.Name+row.Owner()+row.GPU
		hasSaneCompute := row.ComputeUsedPercent == nil || *row.ComputeUsedPercent <= 100
		hasSaneMemory := *row.MemoryUsedBytes >= 0 && row.MemoryLimitBytes >= 0 && row.SwappedBytes >= 0

		if !isPrintable || !hasSaneCompute || !hasSaneMemory || row.PriorityNumber() < 0 {
			t.Errorf("got %+v", row)
		}
	}
}
