package netlab

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gorun/gorun/tests/kit"
)

//go:embed ring.py
var ringScript []byte

// RingAllReduce runs gloo's ring all-reduce under gorun, with one rank on each host and the given --rank-order. The
// host file alternates between the racks. The job prints seconds=S for each of its rounds. It needs PyTorch.
func (l *Lab) RingAllReduce(order string, mebibytes, rounds int) (kit.Output, error) {
	var hostfile strings.Builder
	for host := range l.sshds {
		fmt.Fprintf(&hostfile, "%s switch=%s\n", Name(host), Rack(host))
	}

	for name, content := range map[string][]byte{"racks": []byte(hostfile.String()), "ring.py": ringScript} {
		if err := os.WriteFile(filepath.Join(l.Dir, name), content, 0o644); err != nil {
			return kit.Output{}, err
		}
	}

	output := kit.Run([]string{"GLOO_SOCKET_IFNAME=" + Interface, "OMP_NUM_THREADS=1"},
		l.On(0, kit.Gorun(), "--hostfile", "racks", "--rank-order", order,
			"ring.py", strconv.Itoa(mebibytes), strconv.Itoa(rounds))...)

	return output, output.Err()
}
