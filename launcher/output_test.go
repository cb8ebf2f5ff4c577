package launcher

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLongLinesAreNeverMixed(t *testing.T) {
	job, output := start(t, shellPlan(8, `
		half=$(head -c 5000 /dev/zero | tr '\0' $RANK)
		for i in $(seq 100); do
			printf $half; echo $half
			{ printf $half; echo $half; } >&2
		done`))
	mustSucceed(t, job)

	lines := 0

	for line := range strings.Lines(output.String()) {
		lines++

		if line != strings.Repeat(line[:1], 10000)+"\n" {
			t.Fatalf("line %d is torn", lines)
		}
	}

	if want := 8 * 2 * 100; lines != want {
		t.Errorf("%d lines, want %d", lines, want)
	}
}

func TestAPromptIsShownBeforeItsLineEnds(t *testing.T) {
	stdout, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	defer stdout.Close()

	plan := shellPlan(2, fmt.Sprintf(`
		if [ $RANK = 0 ]; then printf 'name? '; fi
		for i in $(seq 2000); do
			[ -s %q ] && break
			sleep 0.01
		done
		if [ $RANK = 1 ]; then echo seen; fi`, stdout.Name()))
	mustSucceed(t, startWith(t, plan, Files{Stdout: stdout}))

	text, _ := os.ReadFile(stdout.Name())
	if want := "name? \nseen\n"; string(text) != want {
		t.Errorf("the output is %q, want %q", text, want)
	}
}
