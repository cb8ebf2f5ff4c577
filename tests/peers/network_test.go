//go:build peers

package peers

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// [pytorch#150532] Neither host can resolve any name.
func TestNodeLossAndPartitionEndTheJobEverywhere(t *testing.T) {
	for name, c := range map[string]struct {
		fault        string // what rank 1 does
		secondStatus int
	}{
		"partition": {fault: "ip link set wire down", secondStatus: 1},
		// A rank's parent is the supervisor, whose parent is that node's gorun.
		"node loss": {fault: "kill -KILL $(cut -d' ' -f4 /proc/$PPID/stat)", secondStatus: kit.NoStatus},
	} {
		t.Run(name, func(t *testing.T) {
			outputs := onBoth(twoHosts(t), "sh", "-c", "if [ $RANK = 1 ]; then "+c.fault+"; fi; sleep 600")

			expectOutput(t, outputs[0], 1, "lost node 1")
			expectOutput(t, outputs[1], c.secondStatus)
		})
	}
}

// [pytorch#85300]
func TestANumericEndpointCausesNoDNSQuery(t *testing.T) {
	output := meetAndCountDatagrams(t, "127.0.0.1")
	if output.Stdout != "at 127.0.0.1\nat 127.0.0.1\ndatagrams=0\n" {
		t.Errorf("%+v", output)
	}

	output = meetAndCountDatagrams(t, "head.invalid")
	if datagrams, err := output.Numbers("datagrams"); err != nil || datagrams[0] == 0 {
		t.Errorf("the count misses a name's queries: %+v", output)
	}
}

// meetAndCountDatagrams runs two nodes in a namespace whose resolver is its own loopback, where no query is answered.
// It then prints how many UDP datagrams were sent.
func meetAndCountDatagrams(t *testing.T, endpoint string) kit.Output {
	const script = `
		gorun=$0 resolv_conf=$1 endpoint=$2
		ip link set lo up
		mount --bind "$resolv_conf" /etc/resolv.conf || exit

		for node in 0 1; do
			"$gorun" --nnodes 2 --rdzv-endpoint "$endpoint" --rdzv-conf join_timeout=2 sh -c 'echo at $MASTER_ADDR' &
		done
		wait
		awk '/^Udp: [0-9]/ { print "datagrams=" $5 }' /proc/net/snmp`

	conf := filepath.Join(t.TempDir(), "resolv.conf")
	if err := os.WriteFile(conf, []byte("nameserver 127.0.0.1\noptions timeout:1 attempts:1\n"), 0o644); err != nil {
		t.Fatal(err)
	}

	env := []string{"GORUN_TOKEN=peers"}
	return kit.Run(env, "unshare", "--net", "--mount", "sh", "-c", script, kit.Gorun(), conf, endpoint)
}
