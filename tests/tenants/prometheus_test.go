//go:build peers

package tenants

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// oddName has each character that the text format escapes or could mistake.
const oddName = `a"b\c}{,=# 模型`

func readFile(t *testing.T, path string) string {
	t.Helper()

	text, err := os.ReadFile(kit.Path(path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()

	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func succeed(t *testing.T, env []string, argv ...string) {
	t.Helper()

	if err := kit.Run(env, argv...).Err(); err != nil {
		t.Errorf("%q: %v", argv, err)
	}
}

func newBusyNode(t *testing.T) *node {
	n := newNode(t)
	n.start(n.newJob(oddName, capped, "CUDA_DEVICE_SM_LIMIT=25")).expect("busy 1", 0)
	n.awaitTenant(oddName, hasProcesses(1))
	return n
}

func TestPromtoolAcceptsTheMetricsAndTheRules(t *testing.T) {
	t.Parallel()

	succeed(t, newBusyNode(t).env, "sh", "-c", `"$0" gpu metrics | promtool check metrics`, kit.Gorun())
	succeed(t, nil, "promtool", "check", "config", kit.Path("deploy/monitoring/prometheus.yml"))
	succeed(t, nil, "promtool", "test", "rules", kit.Path("tests/tenants/testdata/alerts_test.yml"))
}

// startPrometheus runs the shipped configuration against an exporter, and returns Prometheus' address.
func startPrometheus(t *testing.T, exporter string) string {
	dir := t.TempDir()
	config := strings.NewReplacer("127.0.0.1:9396", exporter, "5s", "200ms").
		Replace(readFile(t, "deploy/monitoring/prometheus.yml"))

	writeFile(t, filepath.Join(dir, "prometheus.yml"), config)
	writeFile(t, filepath.Join(dir, "alerts.yml"), readFile(t, "deploy/monitoring/alerts.yml"))

	return startServer(t, nil, `"Listening on" address=(\S+)`, "prometheus", "--web.listen-address=127.0.0.1:0",
		"--config.file="+dir+"/prometheus.yml", "--storage.tsdb.path="+dir+"/data")
}

// query returns the labels of each series that an expression gives.
func query(t *testing.T, prometheus, expression string) []map[string]string {
	var answer struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}

	// While Prometheus starts, its answer is not JSON.
	_ = json.Unmarshal([]byte(get(t, "http://"+prometheus+"/api/v1/query?query="+url.QueryEscape(expression))), &answer)

	var labels []map[string]string
	for _, series := range answer.Data.Result {
		labels = append(labels, series.Metric)
	}
	return labels
}

func TestEveryQueryOfTheDashboardHasDataInPrometheus(t *testing.T) {
	t.Parallel()
	prometheus := startPrometheus(t, newBusyNode(t).serveMetrics())

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(readFile(t, "deploy/monitoring/dashboard.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	if len(dashboard.Panels) == 0 {
		t.Fatal("the dashboard has no panel")
	}

	variables := strings.NewReplacer("$instance", ".*", "$gpu", "0", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			expression := variables.Replace(target.Expr)
			if !eventually(func() bool { return len(query(t, prometheus, expression)) == 1 }) {
				t.Fatalf("%s does not give one series", expression)
			}
		}
	}

	hasName := func(labels map[string]string) bool { return labels["tenant"] == oddName }
	if series := query(t, prometheus, "gorun_tenant_processes"); !slices.ContainsFunc(series, hasName) {
		t.Errorf("the tenant's name was lost: %q", series)
	}
}

func TestSystemdAcceptsTheUnitAndTheDirectory(t *testing.T) {
	t.Parallel()
	root := t.TempDir()

	unit := filepath.Join(root, "gorun-metrics.service")
	text := readFile(t, "deploy/systemd/gorun-metrics.service")
	writeFile(t, unit, strings.Replace(text, "/usr/bin/gorun", kit.Gorun(), 1))

	// It warns of an unknown setting, but succeeds.
	verified := kit.Run(nil, "systemd-analyze", "verify", "--man=no", unit)
	if verified.Status != 0 || strings.Contains(verified.Stderr, "gorun-metrics") {
		t.Errorf("%+v", verified)
	}

	succeed(t, nil, "systemd-tmpfiles", "--create", "--root="+root, kit.Path("deploy/systemd/gorun.tmpfiles.conf"))
	if info, err := os.Stat(root + "/run/gorun"); err != nil || info.Mode() != os.ModeDir|os.ModeSticky|0o777 {
		t.Errorf("/run/gorun is %v (%v)", info, err)
	}
}
