package stacks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// findPySpy looks on the path, and then in the Python environment that the process runs in. It returns "" for none.
func findPySpy(pid int) string {
	interpreter, _, _ := strings.Cut(readProc(pid, "cmdline"), "\x00")

	candidates := []string{"py-spy"}
	if filepath.IsAbs(interpreter) && isOwnProcess(pid) {
		candidates = append(candidates, filepath.Join(filepath.Dir(interpreter), "py-spy"))
	}

	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}

	return ""
}

// isOwnProcess is false for a rank that has changed its user, and so may not choose what gorun runs.
func isOwnProcess(pid int) bool {
	return strings.HasPrefix(readStatus(pid)["Uid"], strconv.Itoa(os.Getuid())+"\t")
}

// runPySpy reads a process's stacks out of its memory, without pausing it.
func runPySpy(ctx context.Context, path string, pid int) ([]Thread, error) {
	command := exec.CommandContext(ctx, path, "dump", "--json", "--nonblocking", "--pid", strconv.Itoa(pid))
	command.WaitDelay = time.Second

	output, err := command.Output()
	if exit, isExit := errors.AsType[*exec.ExitError](err); isExit && len(exit.Stderr) > 0 {
		reason, _, _ := strings.Cut(string(exit.Stderr), "\n")

		return nil, fmt.Errorf("py-spy failed: %s", reason)
	}

	if err != nil {
		return nil, fmt.Errorf("py-spy failed: %w", err)
	}

	return parsePySpy(output)
}

func parsePySpy(output []byte) ([]Thread, error) {
	var dumped []struct {
		Name   string `json:"thread_name"`
		Frames []struct {
			Name     string `json:"name"`
			Filename string `json:"filename"`
			Line     int    `json:"line"`
		} `json:"frames"`
	}

	if err := json.Unmarshal(output, &dumped); err != nil {
		return nil, fmt.Errorf("py-spy's output: %w", err)
	}

	var threads []Thread

	// Python lists its newest thread first.
	for _, thread := range slices.Backward(dumped) {
		var frames Stack
		for _, frame := range thread.Frames {
			frames = append(frames, Frame{Function: frame.Name, File: frame.Filename, Line: frame.Line})
		}

		index := len(threads)
		if thread.Name == "MainThread" {
			index = 0
		}

		threads = slices.Insert(threads, index, Thread{Name: thread.Name, Frames: classifyPython(frames)})
	}

	return threads, nil
}
