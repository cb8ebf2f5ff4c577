package remote

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/cluster"
	"github.com/gorun/gorun/launcher"
)

// TestMain makes the test binary an agent whose node counts its input, so that the race detector sees both ends.
func TestMain(m *testing.M) {
	if !slices.Equal(os.Args[1:], AgentArgs) {
		os.Exit(m.Run())
	}

	Serve(context.Background(), os.Stdin, os.Stdout, func(node *Node) error {
		read, err := io.Copy(io.Discard, node.Files.Stdin)

		fmt.Fprintln(node.Messages, "the same everywhere")
		fmt.Fprintf(node.Files.Stdout, "node %d read %d", node.Assignment.NodeRank, read)

		if node.Assignment.NodeRank == 1 {
			return failure.Errorf(failure.Stall, "%s", node.Args[0])
		}

		return err
	})
}

func TestRunCarriesInputOutputAndTheError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "input")
	if err := os.WriteFile(path, make([]byte, 5*inputChunk), 0o644); err != nil {
		t.Fatal(err)
	}

	stdin, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer stdin.Close()

	hosts, err := cluster.ParseHostList([]string{"a", "localhost", "b"})
	if err != nil {
		t.Fatal(err)
	}

	var stdout, messages bytes.Buffer

	job := Job{
		Args:            []string{"not UTF-8: \xff"},
		RemoteShell:     Shell{Command: `sh -c 'eval "$2"' rsh`},
		Files:           launcher.Files{Stdin: stdin, Stdout: &stdout, Stderr: io.Discard},
		InputRank:       2,
		Messages:        &messages,
		MessagesAreJSON: true,
		Say:             func(string) {},
	}

	job.Hosts, _ = cluster.Distribute(hosts, cluster.Demand{}) // one rank each

	err = Run(t.Context(), job)
	if !failure.Is(err, failure.Stall) || failure.Status(err) != failure.StatusTimeout || err.Error() != job.Args[0] {
		t.Errorf("got the error %q", err)
	}

	want := []string{"node 0 read 0", "node 1 read 0", fmt.Sprint("node 2 read ", 5*inputChunk)}
	if got := slices.Sorted(strings.SplitSeq(stdout.String(), "\n")); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	if !strings.HasPrefix(messages.String(), "the same everywhere\n") {
		t.Errorf("got the messages %q", &messages)
	}
}
