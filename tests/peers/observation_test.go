//go:build peers

package peers

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// observation is all that a launcher was seen to do, by subject: "node 0 rank1-attempt0.json $RANK",
// "node 0 stdout", "node 0 logs/RUN/attempt_0/1/stderr.log" and so on.
type observation map[string]string

var (
	// runDirectory matches a job's directory under --log-dir, whose name has a random part.
	runDirectory = regexp.MustCompile(`\blogs/[^/]+/`)
	// rankWarning matches observe.py's line on standard error, but not a launcher's quotation of it.
	rankWarning = regexp.MustCompile(`(?m)^[^|\n]*warning of \d+\n`)
)

// addNode records a launcher's output and the files that it left. It returns how many ranks ran.
func (o observation) addNode(t *testing.T, node, dir string, output kit.Output) (ranks int) {
	t.Helper()

	o[node+" succeeded"] = fmt.Sprint(output.Status == 0)
	o[node+" stdout"] = sortLines(output.Stdout)
	o[node+" stderr"] = sortLines(strings.Join(rankWarning.FindAllString(output.Stderr, -1), ""))

	generalise := func(text string) string {
		return runDirectory.ReplaceAllString(strings.ReplaceAll(text, dir+"/", ""), "logs/RUN/")
	}

	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}

		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}

		subject := node + " " + generalise(path)

		switch {
		case strings.HasPrefix(entry.Name(), "rank"):
			ranks++

			return o.addRank(subject, generalise(string(content)))
		case strings.HasSuffix(path, ".json"):
			return o.addJSON(subject, content)
		default:
			o[subject] = sortLines(string(content))

			return nil
		}
	})
	if err != nil {
		t.Fatal(err)
	}

	return ranks
}

// addRank records the arguments and each variable of a rank, from the file that observe.py wrote.
func (o observation) addRank(subject, content string) error {
	var rank struct {
		Argv []string
		Env  map[string]string
	}

	if err := json.Unmarshal([]byte(content), &rank); err != nil {
		return err
	}

	o[subject+" arguments"] = fmt.Sprintf("%q", rank.Argv)

	delete(rank.Env, "PWD") // the test's own choice

	for name, value := range rank.Env {
		o[subject+" $"+name] = value
	}

	return nil
}

// addJSON records a file's value, whatever its layout.
func (o observation) addJSON(subject string, content []byte) error {
	var value any

	err := json.Unmarshal(content, &value)
	o[subject] = fmt.Sprint(value)

	return err
}

// sortLines hides the order in which ranks happened to write.
func sortLines(text string) string {
	return strings.Join(slices.Sorted(strings.Lines(text)), "")
}
