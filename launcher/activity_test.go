package launcher

import (
	"os"
	"testing"
	"time"
)

// One process writes straight to the console, and the output of two passes through the supervisor.
func TestActivityChangesWithOutputAndOnlyThen(t *testing.T) {
	for _, ranks := range []int{1, 2} {
		input, keyboard, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}

		plan := shellPlan(ranks, `while read line; do echo $line; done; exec sleep 600`)
		plan.ActivityInterval = time.Millisecond
		job := startWith(t, plan, Files{Stdin: input})

		var silent uint64

		waitUntil(t, "the activity settles", func() bool {
			silent = <-job.Activity()

			for range 10 {
				if <-job.Activity() != silent {
					return false
				}
			}

			return true
		})

		if _, err := keyboard.WriteString("hello\n"); err != nil {
			t.Fatal(err)
		}

		waitUntil(t, "the output counts", func() bool { return <-job.Activity() != silent })

		input.Close()
		keyboard.Close()
	}
}
