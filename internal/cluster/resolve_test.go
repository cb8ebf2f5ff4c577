package cluster

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gorun/gorun/failure"
)

// srunStep is the environment of the third node of four, under `srun --ntasks-per-node=1`.
const srunStep = "SLURM_JOB_ID=41 SLURM_JOB_NUM_NODES=4 SLURM_STEP_ID=0 SLURM_STEP_NUM_NODES=4 " +
	"SLURM_STEP_NUM_TASKS=4 SLURM_NODEID=2 SLURM_STEP_NODELIST=n[07-10]"

// fourthPod is the environment of a pod in an indexed Job.
const fourthPod = "JOB_COMPLETION_INDEX=3"

// environment returns a getenv for words of the form KEY=VALUE, of which the last wins.
func environment(words string) func(string) string {
	variables := map[string]string{}

	for word := range strings.FieldsSeq(words) {
		key, value, _ := strings.Cut(word, "=")
		variables[key] = value
	}

	return func(key string) string { return variables[key] }
}

func TestResolve(t *testing.T) {
	t.Setenv("PATH", t.TempDir()) // no scontrol

	type summary struct {
		fewest, most, rank   int
		endpoint, masterAddr string
	}

	stepPort := strconv.Itoa(slurmJob{stepID: "41.0"}.port())

	tests := []struct {
		name    string
		request Request
		env     string
		want    summary
	}{
		{"nothing given", Request{}, "", summary{1, 1, 0, "", ""}},
		{"one node, IPv6", Request{MasterAddr: "[::1]"}, "", summary{1, 1, 0, "", "::1"}},
		{"static", Request{Nodes: "2", NodeRank: "1", MasterAddr: "a"}, "", summary{2, 2, 1, "a:29500", ""}},
		{"own address", Request{Nodes: "2", MasterAddr: "a", LocalAddr: "b"}, "", summary{2, 2, 0, "a:29500", "b"}},
		{"endpoint alone", Request{Nodes: "2", Endpoint: "a"}, "", summary{2, 2, AnyRank, "a:29400", ""}},
		{"and a rank", Request{Nodes: "2", Endpoint: "[::1]:7", NodeRank: "1"}, "", summary{2, 2, 1, "[::1]:7", ""}},
		{
			"c10d ignores the rank",
			Request{Nodes: "2", Endpoint: "a:7", NodeRank: "1", Backend: "c10d"},
			"",
			summary{2, 2, AnyRank, "a:7", ""},
		},
		{"elastic", Request{Nodes: "1:3", MasterAddr: "a"}, "", summary{1, 3, AnyRank, "a:29500", ""}},
		{"port 0", Request{Nodes: "1:2", Endpoint: "localhost:0", Backend: "c10d"}, "", summary{1, 1, 0, "", ""}},
		{"static on one node", Request{Endpoint: "a:7"}, "", summary{1, 1, 0, "", "a"}},
		{"c10d on one node", Request{Endpoint: "a:7", Backend: "c10d", NodeRank: "3"}, "", summary{1, 1, 0, "", ""}},
		{"standalone beats etcd", Request{Standalone: true, Backend: "etcd"}, "", summary{1, 1, 0, "", ""}},
		{"one machine", Request{Nodes: "2", NodeRank: "1"}, "", summary{2, 2, 1, "127.0.0.1:29500", ""}},
		{"srun", Request{}, srunStep, summary{4, 4, 2, "n07:" + stepPort, ""}},
		{"flags beat srun", Request{NodeRank: "1", MasterAddr: "a"}, srunStep, summary{4, 4, 1, "a:29500", ""}},
		{"standalone beats srun", Request{Standalone: true, Nodes: "1:4"}, srunStep, summary{1, 1, 0, "", ""}},
		{"batch script", Request{}, srunStep + " SLURM_STEP_ID=4294967291", summary{1, 1, 0, "", ""}},
		{"indexed Job", Request{Nodes: "4", MasterAddr: "a"}, fourthPod, summary{4, 4, 3, "a:29500", ""}},
		{"indexed Job of single nodes", Request{}, fourthPod, summary{1, 1, 0, "", ""}},
	}

	for _, test := range tests {
		resolved, err := Resolve(t.Context(), test.request, environment(test.env))
		place := resolved.Place

		got := summary{place.MinNodes, place.MaxNodes, place.NodeRank, place.Endpoint, resolved.MasterAddr}
		if err != nil || got != test.want {
			t.Errorf("%s: got %+v, %v; want %+v", test.name, got, err, test.want)
		}
	}
}

func TestResolveNamesTheMistake(t *testing.T) {
	tests := []struct {
		request Request
		env     string
		want    string
	}{
		{Request{Nodes: "3:2"}, "", "--nnodes 3:2"},
		{Request{Nodes: "2", Standalone: true}, "", "--standalone is one node"},
		{Request{Nodes: "2"}, "", "needs node 0's address"},
		{Request{NodeRank: "1"}, "", "--node-rank"},
		{Request{Nodes: "2", MasterAddr: "a"}, "JOB_COMPLETION_INDEX=2", "--node-rank"},
		{Request{Nodes: "2", Endpoint: "a:http"}, "", "--rdzv-endpoint"},
		{Request{Nodes: "2", Endpoint: "a:0"}, "", "cannot find port 0"},
		{Request{Conf: "store_type=file"}, "", "--rdzv-conf store_type"},
		{Request{Conf: "is_host=maybe"}, "", "--rdzv-conf is_host"},
		{Request{Backend: "etcd"}, "", "--rdzv-backend etcd"},
		{Request{Conf: "timeout"}, "", "not KEY=VALUE"},
		{Request{Conf: "timeout=soon"}, "", "--rdzv-conf timeout"},
		{Request{}, srunStep + " SLURM_STEP_NUM_TASKS=8", "--ntasks-per-node=1"},
		{Request{}, srunStep + " SLURM_STEP_NODELIST=n[", "SLURM_STEP_NODELIST"},
	}

	for _, test := range tests {
		_, err := Resolve(t.Context(), test.request, environment(test.env))
		if !failure.IsUsage(err) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: error %v, want one that says %q", test.request, err, test.want)
		}
	}
}

func TestUnusedSlurmNodesAreWarnedOf(t *testing.T) {
	resolved, err := Resolve(t.Context(), Request{}, environment("SLURM_JOB_NUM_NODES=4"))

	if err != nil || len(resolved.Warnings) != 1 || !strings.Contains(resolved.Warnings[0], "allocated 4 nodes") {
		t.Errorf("warnings %q, error %v", resolved.Warnings, err)
	}
}

func TestRendezvousConf(t *testing.T) {
	const conf = "join_timeout=90, last_call_timeout=1,read_timeout=120,close_timeout=60,is_host=y,store_type=TCP," +
		"keep_alive_interval=9,join_timout=5"

	resolved, err := Resolve(t.Context(), Request{Conf: conf}, environment(""))
	want := Place{
		MinNodes:       1,
		MaxNodes:       1,
		Hosting:        AlwaysHost,
		JoinTimeout:    90 * time.Second,
		ConnectTimeout: 120 * time.Second,
		LastCall:       time.Second,
	}

	if err != nil || resolved.Place != want {
		t.Errorf("got %+v, %v; want %+v", resolved.Place, err, want)
	}

	wantWarnings := []string{
		"--rdzv-conf keep_alive_interval is ignored: gorun's heartbeats are fixed",
		`--rdzv-conf join_timout is ignored: there is no such key; did you mean "join_timeout"?`,
	}
	if !slices.Equal(resolved.Warnings, wantWarnings) {
		t.Errorf("warnings %q, want %q", resolved.Warnings, wantWarnings)
	}
}
