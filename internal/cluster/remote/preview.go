package remote

import (
	"cmp"
	"net"
	"strconv"
	"strings"

	"github.com/gorun/gorun/internal/cluster"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

// Preview is what a dry run shows of one host.
type Preview struct {
	Host       string
	Command    string // that starts its agent, as shell
	Assignment cluster.Assignment
}

// Preview reaches no host. It therefore knows only the switches in the host file, and its endpoint is an example.
func (j Job) Preview() ([]Preview, error) {
	switches := make([]string, len(j.Hosts))

	for i, host := range j.Hosts {
		if j.ByTopology {
			switches[i] = host.Switch
		}
	}

	masterAddr := cmp.Or(strings.Trim(j.MasterAddr, "[]"), j.Hosts[0].Address())
	endpoint := net.JoinHostPort(masterAddr, strconv.Itoa(cmp.Or(j.MasterPort, cluster.StaticPort)))
	nodeSizes := make([]int, len(j.Hosts))

	var previews []Preview

	for node, index := range rendezvous.OrderByTopology(switches) {
		host := j.Hosts[index]
		nodeSizes[node] = host.Ranks

		command, err := agentCommand(j.RemoteShell, host.Name)
		if err != nil {
			return nil, err
		}

		previews = append(previews, Preview{
			Host:       host.Name,
			Command:    launcher.Quote(command...),
			Assignment: cluster.Assignment{NodeRank: node, NodeSizes: nodeSizes, Endpoint: endpoint},
		})
	}

	return previews, nil
}
