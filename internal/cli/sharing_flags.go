package cli

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
)

const gpuSharingFlags = "Sharing a GPU"

// sharingFlags say what a job gets of a GPU that others use too.
func sharingFlags() []cli.Flag {
	return []cli.Flag{
		text(gpuSharingFlags, "gpu-memory", "", "limit the job to `SIZE` of memory on each GPU, such as 4g or 50%"),
		text(gpuSharingFlags, "gpu-compute", "", "limit the whole job to `PERCENT` of each GPU's time"),
		text(gpuSharingFlags, "gpu-priority", "", "run before jobs of a lower `PRIORITY`: high, normal or low"),
		toggle(gpuSharingFlags, "gpu-burst", "make --gpu-compute a guarantee, and use idle time too"),
		toggle(gpuSharingFlags, "gpu-swap", "let the job's memory leave the GPU while others need it"),
		text(gpuSharingFlags, "job-name", "", "call the job `NAME` (default: its script or workload)"),
	}
}

// readSharing reads those of sharingFlags that the command has.
func readSharing(c *cli.Context, request *job.Request) (err error) {
	limits := &request.Limits
	limits.Burst = c.Bool("gpu-burst")
	limits.Swap = c.Bool("gpu-swap")

	readInto(c, "gpu-memory", interpose.ParseMemory, &limits.Memory, &err)
	readInto(c, "gpu-compute", interpose.ParseCompute, &limits.ComputePercent, &err)
	readInto(c, "gpu-priority", interpose.ParsePriority, &limits.Priority, &err)
	readInto(c, "job-name", job.ParseName, &request.JobName, &err)

	return err
}

// switchAxes are toggles in a job, and axes in a sweep. There they take a list, such as false,true,
// and without one they mean true.
var switchAxes = []string{"gpu-burst", "gpu-swap"}

// isBareSwitchAxis reports whether a flag is one of switchAxes, and the arguments after it begin with no list.
func isBareSwitchAxis(flag cli.Flag, following []string) bool {
	if !slices.Contains(switchAxes, mainName(flag)) {
		return false
	}

	if len(following) == 0 {
		return true
	}

	return !slices.ContainsFunc(readList(following[:1]), isBool)
}
