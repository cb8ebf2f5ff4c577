//go:build peers

package peers

import (
	"strconv"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// [accelerate#1743] The cgroups are files of the test's own. Rank 1 plays the kernel: it writes the count of OOM kills
// for both versions of cgroups, and kills itself.
func TestTheSummaryNamesAnOOMKill(t *testing.T) {
	const script = `
		gorun=$0 oom_kills=$1
		mount -t tmpfs none /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory || exit

		"$gorun" -n 2 sh -c '
			[ $RANK = 1 ] || exec sleep 600
			echo loading >&2
			echo oom_kill $0 | tee /sys/fs/cgroup/memory.events >/sys/fs/cgroup/memory/memory.oom_control
			kill -KILL $$' $oom_kills`

	for _, oomKills := range []int{0, 1} {
		output := kit.Run(nil, "unshare", "--mount", "sh", "-c", script, kit.Gorun(), strconv.Itoa(oomKills))
		expectOutput(t, output, 137, "| loading")

		if blamesMemory := strings.Contains(output.Stderr, "memory"); blamesMemory != (oomKills > 0) {
			t.Errorf("after %d OOM kills: %+v", oomKills, output)
		}
	}
}
