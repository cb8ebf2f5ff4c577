package launcher

import (
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// descriptorTable is a value for [syscall.ProcAttr.Files]: the descriptor of ours that becomes each one of a child's.
//
// ForkExec closes each descriptor in the table that has no source, with a system call apiece. It also overwrites a
// few just above the highest that the table names. Any other that is not close-on-exec reaches the child untouched.
type descriptorTable []uintptr

const (
	closedDescriptor = ^uintptr(0)
	// spareDescriptors is more than ForkExec overwrites.
	spareDescriptors = 8
)

// set makes the child's descriptor a copy of ours. If the table must grow, those in between are closed.
func (t *descriptorTable) set(childs, ours int) {
	for len(*t) <= childs {
		*t = append(*t, closedDescriptor)
	}

	(*t)[childs] = uintptr(ours)
}

// protect keeps ForkExec from losing a descriptor that the user's shell opened, as it does for `<(command)`.
// Only those in its way are added, since a long table slows every start. inherited is in ascending order.
func (t *descriptorTable) protect(inherited []int) {
	for _, fd := range inherited {
		highest := t.highest()
		if fd > highest && fd <= highest+spareDescriptors {
			t.set(fd, fd)
		}
	}

	for _, fd := range inherited {
		if fd < len(*t) && (*t)[fd] == closedDescriptor {
			t.set(fd, fd)
		}
	}
}

// highest returns the highest descriptor that the table names, of ours or of the child's.
func (t *descriptorTable) highest() int {
	highest := len(*t) - 1

	for _, ours := range *t {
		if ours != closedDescriptor {
			highest = max(highest, int(ours))
		}
	}

	return highest
}

// inheritedDescriptors lists those above the standard streams that exec would leave open, in ascending order.
func inheritedDescriptors() []int {
	var limit unix.Rlimit

	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // it cannot fail for this resource
	entries, _ := os.ReadDir("/proc/self/fd")      // without it, a child may lose some

	var inherited []int

	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if fd <= unix.Stderr {
			continue
		}

		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)

		// One that is this near the limit is above all that we open, and would leave ForkExec no room.
		isNearLimit := uint64(fd+spareDescriptors) >= limit.Cur
		if err == nil && flags&unix.FD_CLOEXEC == 0 && !isNearLimit {
			inherited = append(inherited, fd)
		}
	}

	slices.Sort(inherited)

	return inherited
}
