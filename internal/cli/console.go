package cli

import (
	"os"
	"sync"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/gorun/gorun/launcher"
)

const (
	progressSteps = 1000
	progressWidth = 30 // columns
)

// console is standard error, shared by the log, plugins' output and, on a terminal, a progress bar.
// Anything written clears the bar first.
type console struct {
	file   *os.File
	writer messageWriter

	mu       sync.Mutex
	bar      *progressbar.ProgressBar // nil while none is showing
	lineOpen bool                     // an unfinished line is showing, which the bar must not overwrite
}

func newConsole(file *os.File) *console {
	return &console{file: file, writer: messageWriter{launcher.NewOutputQueue(file)}}
}

func (c *console) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()

	c.clearBar()
	c.lineOpen = len(data) > 0 && data[len(data)-1] != '\n'

	return c.writer.Write(data)
}

// showProgress draws the bar at a fraction from 0 to 1. A failure to draw is no reason to stop a run.
func (c *console) showProgress(label string, fraction float64) {
	c.mu.Lock()
	defer c.mu.Unlock()

	if c.lineOpen || !term.IsTerminal(int(c.file.Fd())) {
		return
	}

	if c.bar == nil {
		c.bar = progressbar.NewOptions(progressSteps,
			progressbar.OptionSetWriter(c.writer),
			progressbar.OptionSetWidth(progressWidth),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false),
			progressbar.OptionUseANSICodes(true),
		)
	}

	c.bar.Describe(label)
	_ = c.bar.Set(min(int(fraction*progressSteps), progressSteps-1)) // a full bar could not start again
}

func (c *console) hideProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()

	c.clearBar()
}

// clearBar is called with c.mu held.
func (c *console) clearBar() {
	if c.bar != nil {
		_ = c.bar.Clear()
		c.bar = nil
	}
}
