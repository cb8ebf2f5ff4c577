package interpose

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorun/gorun/launcher"
)

// A program may load the driver at once and end soon, or load it only after seconds of imports. So
// the pause between two looks at it starts short, and grows by a quarter each time.
const (
	firstEvidencePause   = time.Millisecond
	longestEvidencePause = 100 * time.Millisecond
)

// cpuDriverSymbol is exported by gorun's CPU driver, and by no other libcuda.
const cpuDriverSymbol = "gorunCpuDeviceUsage"

// Evidence is what was seen in the memory maps of a program's ranks and their descendants.
type Evidence struct {
	// Driver is the path of the CUDA driver library that one of them had loaded. If it is empty,
	// the program made no CUDA call, or ended within a few milliseconds of its first.
	Driver string
	// IsCPUDriver says that the driver is gorun's CPU driver.
	IsCPUDriver bool
	// InterposerLoaded says that the process with the driver, or else a rank, had every one of the
	// interposer's libraries. It is false if there are none.
	InterposerLoaded bool
}

// GatherEvidence watches the ranks until one of them, or a descendant, has loaded a CUDA driver,
// or until they have ended. It stops there so as not to disturb the work that is being timed.
func (s *Setup) GatherEvidence(ranks *launcher.Job) Evidence {
	var evidence Evidence

	for pause := firstEvidencePause; ; pause = min(pause+pause/4, longestEvidencePause) {
		if s.examineRanks(ranks, &evidence) {
			return evidence
		}

		select {
		case <-ranks.Done():
			return evidence
		case <-time.After(pause):
		}
	}
}

// HasDriver reports whether one of the ranks, or a descendant, has a CUDA driver loaded now.
func (s *Setup) HasDriver(ranks *launcher.Job) bool {
	return s.examineRanks(ranks, &Evidence{})
}

// examineRanks is examineTree for every rank.
func (s *Setup) examineRanks(ranks *launcher.Job, evidence *Evidence) bool {
	for _, process := range ranks.Processes {
		if s.examineTree(process.PID(), evidence) {
			return true
		}
	}

	return false
}

// examineTree adds what a process and its descendants show to the evidence, and reports whether it found a driver.
func (s *Setup) examineTree(pid int, evidence *Evidence) bool {
	mapped, _ := mappedFiles(pid) // maps that cannot be read are no evidence
	hasInterposer := len(s.Libraries) > 0 && s.firstMissing(mapped) == ""

	if index := slices.IndexFunc(mapped, isDriver); index >= 0 {
		evidence.Driver = mapped[index]
		evidence.IsCPUDriver = exportsAny(mapped[index], cpuDriverSymbol)
		evidence.InterposerLoaded = hasInterposer

		return true
	}

	evidence.InterposerLoaded = evidence.InterposerLoaded || hasInterposer

	return slices.ContainsFunc(children(pid), func(child int) bool { return s.examineTree(child, evidence) })
}

// FindLibrary returns a rank or descendant that has a library loaded whose file name matches, and the library's path.
// It returns 0 and "" if there is none.
func FindLibrary(ranks *launcher.Job, matches func(name string) bool) (pid int, path string) {
	var pids []int
	for _, process := range ranks.Processes {
		pids = append(pids, process.PID())
	}

	for len(pids) > 0 {
		pid := pids[0]
		mapped, _ := mappedFiles(pid) // maps that cannot be read show no library

		for _, path := range mapped {
			if matches(filepath.Base(path)) {
				return pid, path
			}
		}

		pids = append(pids[1:], children(pid)...)
	}

	return 0, ""
}

func isDriver(path string) bool {
	return strings.HasPrefix(filepath.Base(path), "libcuda.so")
}

// children lists the processes that any thread of a process has started.
func children(pid int) []int {
	lists, _ := filepath.Glob(fmt.Sprintf("%s/%d/task/*/children", procRoot, pid)) // the pattern is well formed

	var pids []int

	for _, list := range lists {
		text, _ := os.ReadFile(list) // the thread may have ended

		for field := range strings.FieldsSeq(string(text)) {
			if child, err := strconv.Atoi(field); err == nil {
				pids = append(pids, child)
			}
		}
	}

	return pids
}
