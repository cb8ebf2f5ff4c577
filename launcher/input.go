package launcher

import (
	"bytes"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// maxQueuedChunks is how many reads, of up to readSize each, one process may lag behind the others.
const maxQueuedChunks = 256

// inputCopier gives a copy of the supervisor's standard input to each process that has [CopiedInput].
type inputCopier struct {
	queues map[int]chan []byte // by index in the plan
	start  sync.Once
}

func newInputCopier(plan Plan) *inputCopier {
	c := &inputCopier{queues: map[int]chan []byte{}}

	for index, spec := range plan.Specs {
		if spec.Stdin == CopiedInput {
			c.queues[index] = make(chan []byte, maxQueuedChunks)
		}
	}

	return c
}

// open returns the read end of a process's pipe, which the caller must close.
func (c *inputCopier) open(index int) (int, error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return 0, os.NewSyscallError("pipe", err)
	}

	// A write that waits then takes no thread.
	if err := unix.SetNonblock(fds[1], true); err != nil {
		return 0, os.NewSyscallError("fcntl", err)
	}

	go feed(os.NewFile(uintptr(fds[1]), "input"), c.queues[index])

	c.start.Do(func() { go c.copyInput() })

	return fds[0], nil
}

func (c *inputCopier) copyInput() {
	buffer := make([]byte, readSize)

	for {
		count, err := os.Stdin.Read(buffer)
		if err != nil {
			break
		}

		chunk := bytes.Clone(buffer[:count])
		for _, queue := range c.queues {
			queue <- chunk
		}
	}

	for _, queue := range c.queues {
		close(queue)
	}
}

func feed(pipe *os.File, queue <-chan []byte) {
	defer pipe.Close()

	for chunk := range queue {
		_, _ = pipe.Write(chunk) // a process that has ended must not hold up the others
	}
}
