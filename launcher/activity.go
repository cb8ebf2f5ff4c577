package launcher

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Activity delivers a number at each of the plan's ActivityInterval, unless the job is suspended or ending.
// The number stays the same for as long as no process writes any output. A reader that falls behind gets the latest.
//
// Count the deliveries rather than time, so that a job that was frozen as a whole is not taken for a silent one.
func (j *Job) Activity() <-chan uint64 { return j.activity }

func (j *Job) deliverActivity(activity uint64) {
	select {
	case <-j.activity:
	default:
	}

	j.activity <- activity
}

// activityMeter counts the checks before which something was written.
type activityMeter struct {
	activeChecks uint64
	lastTotal    uint64
}

func (s *supervisor) reportActivity() {
	if s.isStopping() || s.suspended {
		return
	}

	total := s.output.deliveries.Load()
	// A process that waits for a slow reader is not silent.
	mayBeWriting := s.output.delivering.Load() > 0

	// Output that does not pass through here shows only in the kernel's count, which has writes to files too.
	if s.output.canWriteDirectly(unix.Stdout, s.plan.Specs[0].Stdout) {
		written, err := bytesWrittenByTree(readProcessTree(), s.pids[0])
		total += written
		mayBeWriting = mayBeWriting || err != nil
	}

	if mayBeWriting || total != s.activity.lastTotal {
		s.activity.activeChecks++
	}

	s.activity.lastTotal = total
	s.unsent.Activity = 1 + s.activity.activeChecks
}

// bytesWrittenByTree sums what a process and its descendants have passed to write calls.
func bytesWrittenByTree(tree processTree, pid int) (uint64, error) {
	counts, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
	if err != nil {
		return 0, err
	}

	var read, written uint64
	if _, err := fmt.Sscanf(string(counts), "rchar: %d\nwchar: %d", &read, &written); err != nil {
		return 0, err
	}

	children := tree[pid]
	delete(tree, pid) // a PID that was reused while /proc was read must not make a cycle

	for _, child := range children {
		byChild, err := bytesWrittenByTree(tree, child.pid)
		if err != nil {
			return 0, err
		}

		written += byChild
	}

	return written, nil
}
