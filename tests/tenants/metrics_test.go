package tenants

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/tenants"
	"github.com/gorun/gorun/tests/kit"
)

// startServer runs a command until the test ends, and returns the address that the pattern finds in its standard error.
func startServer(t *testing.T, env []string, pattern string, argv ...string) string {
	t.Helper()

	server := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	server.Env = append(os.Environ(), env...)

	stderr, err := server.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() }) // the context has killed it

	var printed []string
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, stderr) }()
			return match[1]
		}
		printed = append(printed, lines.Text())
	}

	t.Fatalf("%q ended with %q", argv, printed)
	return ""
}

// serveMetrics returns the address of the node's exporter. It names no host, which must mean loopback.
func (n *node) serveMetrics() string {
	return startServer(n.t, n.env, `serving http://(.*)/metrics`, kit.Gorun(), "gpu", "metrics", "--listen", ":0")
}

func get(t *testing.T, url string) string {
	t.Helper()

	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()

	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

// sampleOf returns the value of a metric's first sample, or "" if it has none.
func sampleOf(scrape, metric string) string {
	match := regexp.MustCompile(`(?m)^` + metric + `\{.*\} (\S+)$`).FindStringSubmatch(scrape)
	if match == nil {
		return ""
	}
	return match[1]
}

func TestMetricsAreServedOnLoopback(t *testing.T) {
	t.Parallel()
	n := newNode(t)

	n.start(n.newJob("train", capped, "POD_NAME=train-0", "POD_NAMESPACE=team"))
	n.awaitTenant("train", hasProcesses(1))

	address := n.serveMetrics()
	if !strings.HasPrefix(address, "127.0.0.1:") {
		t.Fatalf("it listens on %s", address)
	}

	scrape := get(t, "http://"+address+"/metrics")
	expectText(t, scrape, `tenant="train"`, `namespace="team",pod="train-0"}`)

	for metric, want := range map[string]string{
		"gorun_gpu_memory_capacity_bytes":  "1073741824",
		"gorun_gpu_outside_processes":      "0",
		"gorun_tenant_memory_limit_bytes":  "268435456",
		"gorun_tenant_priority":            "1",
		"gorun_tenant_compute_limit_ratio": "", // it has no share
		"gorun_gpu_busy_ratio":             "", // the CPU driver does not say
	} {
		if got := sampleOf(scrape, metric); got != want {
			t.Errorf("%s is %q, want %q", metric, got, want)
		}
	}

	n.expectRefusal(1, "choose another address", "metrics", "--listen", address)
}

func TestACounterDoesNotFallWhenAProcessEnds(t *testing.T) {
	t.Parallel()
	n := newNode(t)

	job := n.newJob("train", capped)
	first, second := n.start(job), n.start(job)
	first.expect("allocate 300", outOfMemory)
	second.expect("allocate 300", outOfMemory)
	n.awaitTenant("train", func(t tenants.Tenant) bool { return t.RefusedAllocations == 2 })

	url := "http://" + n.serveMetrics() + "/metrics"
	get(t, url)
	second.Kill()
	first.expect("allocate 300", outOfMemory)

	if !eventually(func() bool { return sampleOf(get(t, url), "gorun_tenant_refused_allocations_total") == "3" }) {
		t.Errorf("there were 3 refusals:\n%s", get(t, url))
	}
}
