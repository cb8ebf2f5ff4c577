package cli

import (
	"os"
	"sync"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const progressSteps = 1000

// console is standard error, shared by logs, plugins' output and, on a terminal, a progress bar.
type console struct {
	file *os.File

	mu       sync.Mutex
	bar      *progressbar.ProgressBar
	lineOpen bool // someone's unfinished line is showing, which the bar must not wipe
}

func newConsole(file *os.File) *console { return &console{file: file} }

func (c *console) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropBar()
	c.lineOpen = len(data) > 0 && data[len(data)-1] != '\n'
	return c.file.Write(data)
}

// showProgress draws the bar. A terminal that cannot be drawn on is no reason to stop a run.
func (c *console) showProgress(label string, done float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lineOpen || !term.IsTerminal(int(c.file.Fd())) {
		return
	}
	if c.bar == nil {
		c.bar = progressbar.NewOptions(progressSteps, progressbar.OptionSetWriter(c.file), progressbar.OptionSetWidth(30),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionUseANSICodes(true))
	}
	c.bar.Describe(label)
	_ = c.bar.Set(min(int(done*progressSteps), progressSteps-1)) // a full bar could not start again
}

func (c *console) hideProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropBar()
}

func (c *console) dropBar() {
	if c.bar != nil {
		_ = c.bar.Clear()
		c.bar = nil
	}
}
