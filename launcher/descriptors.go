package launcher

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// descriptorTable is a value for [syscall.ProcAttr.Files]: the descriptor of ours that becomes each one of a child's.
//
// While ForkExec arranges them, it overwrites a few descriptors just above the highest in the table. So one that the
// user's shell opened, as it does for `<(command)`, is sure to reach the child only if it is in the table too.
type descriptorTable []uintptr

const (
	closedDescriptor = ^uintptr(0)
	// spareDescriptors is more than ForkExec needs above the table.
	spareDescriptors = 8
)

// set makes the child's descriptor a copy of ours. If the table must grow, those in between are closed.
func (t *descriptorTable) set(childs, ours int) {
	for len(*t) <= childs {
		*t = append(*t, closedDescriptor)
	}

	(*t)[childs] = uintptr(ours)
}

// inheritedDescriptors returns a table that passes on each descriptor that exec would leave open.
func inheritedDescriptors() descriptorTable {
	var limit unix.Rlimit

	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // it cannot fail for this resource
	entries, _ := os.ReadDir("/proc/self/fd")      // without it, a child may lose some

	var table descriptorTable

	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)

		// One that is this near the limit is above all that we open, and would leave ForkExec no room.
		isNearLimit := uint64(fd+spareDescriptors) >= limit.Cur
		if err == nil && flags&unix.FD_CLOEXEC == 0 && !isNearLimit {
			table.set(fd, fd)
		}
	}

	return table
}
