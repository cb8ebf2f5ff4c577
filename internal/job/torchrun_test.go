package job

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gorun/gorun/launcher"
)

func TestLocalRankMacro(t *testing.T) {
	tests := map[string]string{
		"out-${local_rank}.txt":     "out-3.txt",
		"$local_rank/$local_rank":   "3/3",
		"$${local_rank}":            "${local_rank}",
		"$local_ranks ${rank} $ $1": "$local_ranks ${rank} $ $1",
		"kill $$":                   "kill $$",
	}

	for arg, want := range tests {
		got := argsOfRank([]string{"$local_rank", arg}, 3)
		if !slices.Equal(got, []string{"$local_rank", want}) {
			t.Errorf("%q: got %q, want %q after the program's unchanged name", arg, got, want)
		}
	}
}

func TestWhatPythonRuns(t *testing.T) {
	t.Chdir(t.TempDir())

	tests := []struct {
		file    string
		content string
		mode    os.FileMode
		name    string
		want    bool
	}{
		{"entry", "import os\n", 0o644, "entry", true},
		{"app/__main__.py", "", 0o644, "app", true},
		{"app.pyz", "PK", 0o644, "./app.pyz", true},
		{"train.v2", "#!/usr/bin/env python3\n", 0o644, "train.v2", true},
		{"tool", "#!/usr/bin/env python3\n", 0o755, "./tool", false},
		{"job", "#!/bin/sh\npython x\n", 0o644, "job", false},
		{"binary", "\x7fELF", 0o644, "./binary", false},
		{"notes.txt", "", 0o644, "./notes.txt", false},
		{"data/x", "", 0o644, "data", false},
		{"sh/__main__.py", "", 0o644, "sh", false}, // it is on the path
	}

	for _, test := range tests {
		if err := os.MkdirAll(filepath.Dir(test.file), 0o755); err != nil {
			t.Fatal(err)
		}

		if err := os.WriteFile(test.file, []byte(test.content), test.mode); err != nil {
			t.Fatal(err)
		}

		if got := isPythonScript(test.name); got != test.want {
			t.Errorf("isPythonScript(%q) = %t", test.name, got)
		}
	}
}

func TestAttemptsShareALogDirectoryAndJobsDoNot(t *testing.T) {
	logDir := t.TempDir()

	var runDirs []string

	for range 2 {
		output, err := Output{LogDir: logDir}.prepared(nil)
		if err != nil {
			t.Fatal(err)
		}

		for attempt := range 2 {
			dir, err := output.makeAttemptDir(launcher.World{RunID: "job", LocalSize: 1, Attempt: attempt})
			if err != nil {
				t.Fatal(err)
			}

			runDirs = append(runDirs, filepath.Base(filepath.Dir(dir)))
		}
	}

	second := runDirs[2]
	if second == "job" || !slices.Equal(runDirs, []string{"job", "job", second, second}) {
		t.Errorf("two jobs of two attempts wrote to %q", runDirs)
	}
}
