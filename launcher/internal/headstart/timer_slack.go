package headstart

import "syscall"

// supervisorSlack is how many nanoseconds late the supervisor's timers may fire.
//
// While a Go program makes system calls, its runtime's monitor thread wakes every 20 µs, and each time interrupts
// a rank that is starting. Only a slack that the process has from its start reaches that thread. A larger one
// would lengthen the garbage collector's pauses.
const supervisorSlack = 500_000

// TimerSlack returns the calling thread's timer slack in nanoseconds, or 0 if it has none. See prctl(2).
func TimerSlack() uintptr {
	slack, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_TIMERSLACK, 0, 0)
	if errno != 0 {
		return 0
	}

	return slack
}

// SetTimerSlack sets the calling thread's timer slack, which its children inherit. It ignores a value of 0,
// and any error.
func SetTimerSlack(slack uintptr) {
	if slack != 0 {
		_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, slack, 0)
	}
}
