package e2e

// These tests end gorun in each phase of a job, while a plugin, a reader or another node keeps it there.

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gorun/gorun/tests/kit"
)

// together runs subtests all at once. They only wait, so t.Parallel's limit would make them slow for nothing.
type together struct{ sync.WaitGroup }

func (g *together) run(t *testing.T, name string, test func(*testing.T)) {
	g.Go(func() { t.Run(name, test) })
}

// newHangingGorun returns a gorun whose plugins named "stuck" hang in a call, and a file that exists once one does.
func newHangingGorun(t *testing.T, call string, args ...string) (b *background, hanging string) {
	dir := t.TempDir()
	for _, name := range []string{"gorun-workload-stuck", "gorun-interposer-stuck"} {
		if err := os.Symlink(kit.Fixture("misfit"), filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}

	hanging = filepath.Join(dir, "hanging")

	b = newGorun(t, args...)
	b.Dir = dir
	b.Env = append(b.Env, "GORUN_PLUGIN_PATH="+dir, "MISFIT_LIBRARY="+kit.Optimized(),
		"MISFIT_HANG_IN="+call, "MISFIT_HANGING="+hanging)
	return b, hanging
}

func TestAJobEndsWhileAPluginHangs(t *testing.T) {
	t.Parallel()

	jobs := map[string]struct{ args, calls []string }{
		"workload": {
			args:  []string{"stuck", "--steps", "3"},
			calls: []string{"handshake", "Describe", "Plan", "Setup", "Run", "Verify", "Teardown"},
		},
		"interposer": {
			args:  []string{"--interposer", "stuck", "true"},
			calls: []string{"handshake", "Describe", "Prepare", "Release"},
		},
	}

	for name, job := range jobs {
		var tests together

		for _, call := range job.calls {
			args := append([]string{"--max-restarts", "3"}, job.args...)

			tests.run(t, name+"/"+call+"/timeout", func(t *testing.T) {
				b, _ := newHangingGorun(t, call, append([]string{"--timeout", "2s"}, args...)...)
				b.start(t).expectEnd(t, 124)
				expectOrderlyEnd(t, b)
			})

			for signal, status := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGKILL: kit.NoStatus} {
				tests.run(t, name+"/"+call+"/"+signal.String(), func(t *testing.T) {
					b, hanging := newHangingGorun(t, call, args...)
					b.start(t)
					awaitFile(t, hanging)

					b.signal(t, signal)
					b.expectEnd(t, status)
					expectOrderlyEnd(t, b)
				})
			}
		}

		tests.Wait()
	}
}

// expectOrderlyEnd checks that a gorun that has ended used no restart, and gave up on no call of its own.
func expectOrderlyEnd(t *testing.T, b *background) {
	t.Helper()

	if text := b.stderr.String(); strings.Contains(text, "starting attempt") || strings.Contains(text, "gave up on") {
		t.Errorf("not an orderly end: %s", text)
	}
}

func TestOtherCommandsEndWhileAPluginHangs(t *testing.T) {
	t.Parallel()

	var tests together
	defer tests.Wait()

	for command, call := range map[string]string{
		"list":                                            "Describe",
		"plugin check ./gorun-workload-stuck":             "Run",
		"plugin check ./gorun-interposer-stuck":           "Release",
		"sweep stuck --interposer none,stuck":             "Teardown",
		"sweep --interposer none,stuck -- true":           "Release",
		"hunt stress --range live=0:4 --interposer stuck": "Prepare",
		"isolate --device cpu --interposer stuck":         "Prepare",
	} {
		tests.run(t, command, func(t *testing.T) {
			b, hanging := newHangingGorun(t, call, strings.Fields(command)...)
			b.start(t)
			awaitFile(t, hanging)

			b.signal(t, syscall.SIGTERM)
			b.expectEnd(t, 143)
			expectOrderlyEnd(t, b)
		})
	}
}

// newPipe returns a pipe, which is closed when the test ends.
func newPipe(t *testing.T) (reader, writer *os.File) {
	t.Helper()

	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		reader.Close()
		writer.Close()
	})
	return reader, writer
}

// fullPipe returns the write end of a pipe that takes nothing more.
func fullPipe(t *testing.T) *os.File {
	t.Helper()
	const pipeSize = 64 << 10

	_, writer := newPipe(t)
	if _, err := writer.Write(make([]byte, pipeSize)); err != nil {
		t.Fatal(err)
	}
	return writer
}

func TestAJobEndsWhileItsReaderIsStuck(t *testing.T) {
	t.Parallel()

	var tests together
	defer tests.Wait()

	for name, args := range map[string][]string{
		"a lone rank's output":  {"-n", "1", "yes"},
		"several ranks' output": {"-n", "2", "yes"},
		"the last output":       {"-n", "2", "echo"},
		"a workload's result":   {"kernel-storm", "--steps", "3"},
	} {
		tests.run(t, name, func(t *testing.T) {
			b := newGorun(t, append([]string{"--timeout", "2s", "--max-restarts", "3"}, args...)...)
			b.Stdout = fullPipe(t)
			b.Stderr = b.Stdout
			b.start(t).expectEnd(t, 124)
		})
	}
}

func TestLogFilesAreWholeAlthoughTheReaderIsStuck(t *testing.T) {
	t.Parallel()

	dir := t.TempDir()
	b := newGorun(t, "-n", "2", "--log-dir", "logs", "sh", "-c", "seq 12000; echo LAST; touch done$RANK; sleep 600")
	b.Dir = dir
	b.Stdout = fullPipe(t)
	b.start(t)

	awaitFile(t, filepath.Join(dir, "done0"))
	awaitFile(t, filepath.Join(dir, "done1"))
	b.signal(t, syscall.SIGTERM)
	b.expectEnd(t, 143)

	logs, _ := filepath.Glob(dir + "/logs/*/*/*/stdout.log")
	if len(logs) != 2 {
		t.Fatalf("want two logs: %q", logs)
	}
	for _, log := range logs {
		if text, _ := os.ReadFile(log); len(text) != 60899 {
			t.Errorf("%s has %d of 60899 bytes", log, len(text))
		}
	}
}

func TestAClosedPipeEndsAJobInSilence(t *testing.T) {
	t.Parallel()

	for _, args := range [][]string{{"-n", "1", "yes"}, {"-n", "2", "yes"}, {"kernel-storm", "--steps", "3"}} {
		reader, writer := newPipe(t)
		reader.Close()

		b := newGorun(t, append([]string{"--max-restarts", "3"}, args...)...)
		b.Stdout = writer
		b.start(t).expectEnd(t, 141)

		if b.stderr.Len() > 0 {
			t.Errorf("%q: %s", args, &b.stderr)
		}
	}
}

func TestANodeEndsWhileItWaitsForOthers(t *testing.T) {
	t.Parallel()

	var tests together
	defer tests.Wait()

	for _, nodeRank := range []string{"0", "1"} {
		for signal, status := range map[syscall.Signal]int{syscall.SIGTERM: 143, syscall.SIGKILL: kit.NoStatus} {
			tests.run(t, "node "+nodeRank+"/"+signal.String(), func(t *testing.T) {
				b := newGorun(t, slices.Concat(static(t), []string{"--node-rank", nodeRank, "true"})...)
				b.Env = append(b.Env, "GORUN_TOKEN=waiting")
				log := b.logToFile(t)
				b.start(t)
				awaitText(t, log, "waiting for node")

				b.signal(t, signal)
				b.expectEnd(t, status)
			})
		}
	}
}

func TestAJobEndsWhileGorunIsBlockedOnANamedPipe(t *testing.T) {
	t.Parallel()

	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}

	flags := static(t, "--timeout", "1s", "--token-file", pipe)
	startGorun(t, append(flags, asNode(0, 1, "true")...)...).expectEnd(t, 124)
}

// The second node is stopped, so it hears of the first attempt and of the third node's arrival at once.
func TestNodesThatJoinCloseTogetherDoNotEndAJob(t *testing.T) {
	t.Parallel()

	// Rank 0 logs each attempt's world size. An attempt of three nodes succeeds.
	const script = `
		[ $RANK = 0 ] && printf $WORLD_SIZE >> "$0"
		[ $WORLD_SIZE = 3 ] || sleep 600`

	sizes := filepath.Join(t.TempDir(), "sizes")
	args := []string{
		"--nnodes", "2:3", "--max-restarts", "9", "--rdzv-endpoint", "127.0.0.1:" + freePort(t),
		"--rdzv-conf", "last_call_timeout=1", "sh", "-c", script, sizes,
	}

	newNode := func() *background {
		b := newGorun(t, args...)
		b.Env = append(b.Env, "GORUN_TOKEN=elastic")
		return b
	}

	first := newNode()
	log := first.logToFile(t)
	first.start(t)
	awaitText(t, log, "waiting for 1 more")

	second := newNode().start(t)
	time.Sleep(300 * time.Millisecond) // usually it has then joined, and not yet started
	second.signal(t, syscall.SIGSTOP)
	time.Sleep(2 * time.Second)

	third := newNode().start(t)
	time.Sleep(300 * time.Millisecond)
	second.signal(t, syscall.SIGCONT)

	for _, node := range []*background{first, second, third} {
		node.expectEnd(t, 0)
	}
	awaitText(t, sizes, "3")
}
