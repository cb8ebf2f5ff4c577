//go:build gpu

package gpu

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/gorun/gorun/tests/kit"
)

func TestStressAndSwapVerify(t *testing.T) {
	for _, job := range [][]string{{"stress"}, {"stress", "--streams", "3", "--graph", "--pinned=false", "--size", "10m", "--matrix", "100"}, {"swap", "--set", "300m"}} {
		for _, c := range measure(t, append(job, "--steps", "5")...).Cases {
			t.Logf("%s: %.3f ms a step, %.0f %s", c.Name, c.MSPerStep.Median, c.Metrics["throughput"].Median, c.Metrics["throughput"].Unit)
		}
	}
}

func TestIPCRing(t *testing.T) {
	for _, ranks := range []int{2, 4} {
		for _, flags := range []string{"", "--mps", "--mps --transfer put --case cached", "--case cached --realloc-every 2", "--case cached --realloc-every 1 --transfer put"} {
			t.Run(fmt.Sprint(ranks, " ranks ", flags), func(t *testing.T) {
				for _, c := range measure(t, strings.Fields(fmt.Sprint("ipc-ring --steps 20 --stall-timeout 20s --nproc ", ranks, " ", flags))...).Cases {
					t.Logf("%s: %.2f ms a step, %d store calls", c.Name, c.MSPerStep.Median, c.Counters["store_calls"])
					if steady := c.Name != "barrier" && !strings.Contains(flags, "realloc"); steady != (c.Counters["store_calls"] == 0) {
						t.Fail()
					}
				}
			})
		}
	}
}

func TestAGPUInUseIsRefused(t *testing.T) {
	tenant := exec.Command(kit.Gorun(), "stress", "--case", "launches", "--duration", "1m")
	if err := tenant.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = tenant.Process.Kill(), tenant.Wait() })
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		if strings.TrimSpace(kit.Run(nil, "nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader").Stdout) != "" {
			break
		}
	}
	for _, command := range []string{"isolate --rounds 1 --victim stress/alloc --neighbour stress/alloc", "hunt stress --trials 1"} {
		if output := kit.Run(nil, append([]string{kit.Gorun()}, strings.Fields(command)...)...); output.Status != 2 || !strings.Contains(output.Stderr, "--force") {
			t.Errorf("%s: %+v", command, output)
		}
	}
}
