package fit

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/gorun/gorun/units"
)

// ncclReport is the file that nccl-tests writes under -J.
type ncclReport struct {
	Args   []string `json:"args"`
	Config struct {
		Threads       int `json:"nthreads"`
		GPUsPerThread int `json:"ngpus"`
		Aggregated    int `json:"aggregated_iterations"`
		// Devices has the first GPU of each process, and not the others.
		Devices []struct {
			Rank  int    `json:"rank"`
			Group int    `json:"group"`
			Host  string `json:"hostname"`
			GPU   string `json:"device_info"`
		} `json:"devices"`
	} `json:"config"`
	Results     []ncclResult `json:"results"`
	OutOfBounds struct {
		Count ncclNumber `json:"count"`
	} `json:"out_of_bounds"`
}

type ncclResult struct {
	Size       ncclNumber `json:"size"`
	Count      ncclNumber `json:"count"`
	DataType   string     `json:"type"`
	Reduction  string     `json:"redop"`
	Root       ncclNumber `json:"root"`
	OutOfPlace ncclTiming `json:"out_of_place"`
	InPlace    ncclTiming `json:"in_place"`
}

type ncclTiming struct {
	Time          ncclNumber  `json:"time"`
	CPUTime       *ncclNumber `json:"cpu_time"`
	AlgorithmGBps ncclNumber  `json:"alg_bw"`
	BusGBps       ncclNumber  `json:"bus_bw"`
	Wrong         *ncclNumber `json:"nwrong"` // null if unchecked
}

// ncclNumber is a number that may be quoted, as the root is. Anything else, such as "nan", reads as 0.
type ncclNumber float64

func (n *ncclNumber) UnmarshalJSON(text []byte) error {
	if value, err := units.ParseFloat(strings.Trim(string(text), `"`)); err == nil {
		*n = ncclNumber(value)
	}

	return nil
}

func readNCCLJSON(text []byte) (tables []*table, warnings []string, err error) {
	var report ncclReport
	if err := json.Unmarshal(text, &report); err != nil {
		return nil, nil, fmt.Errorf("it is not what nccl-tests' -J writes: %w", err)
	}

	t, badResults, err := report.run().toTable()
	if err != nil {
		return nil, nil, err
	}

	if len(t.rows) == 0 {
		return nil, nil, errors.New(`it is from nccl-tests' -J, but none of its "results" has a size and a time; ` +
			"see the run's output for an error")
	}

	if len(badResults) > 0 {
		warnings = append(warnings, "left out "+units.Count(len(badResults), "result")+
			" without a usable time, the first being number "+strconv.Itoa(badResults[0]))
	}

	return []*table{t}, warnings, nil
}

func (report *ncclReport) run() *ncclRun {
	const maxGPUsPerProcess = 1024

	run := &ncclRun{}
	run.aggregated = report.Config.Aggregated
	run.failedCheck = report.OutOfBounds.Count > 0

	if len(report.Args) > 0 {
		run.setProgram(regexp.MustCompile(programPattern).FindString(report.Args[0]))
	}

	gpusPerProcess := min(max(report.Config.Threads, 1)*max(report.Config.GPUsPerThread, 1), maxGPUsPerProcess)
	for _, first := range report.Config.Devices {
		for gpu := range gpusPerProcess {
			run.addDevice(first.Rank+gpu, first.Group, first.Host, first.GPU)
		}
	}

	for i, result := range report.Results {
		run.hasCPUTime = run.hasCPUTime || result.OutOfPlace.CPUTime != nil
		run.printed = append(run.printed, printedRow{
			line:       i + 1,
			size:       float64(result.Size),
			count:      float64(result.Count),
			dataType:   result.DataType,
			reduction:  reductionName(result.Reduction),
			hasRoot:    result.Root >= 0,
			outOfPlace: result.OutOfPlace.timing(),
			inPlace:    result.InPlace.timing(),
		})
	}

	return run
}

func (t ncclTiming) timing() timing {
	if t == (ncclTiming{}) {
		return timing{}
	}

	return timing{
		time:          float64(t.Time),
		algorithmGBps: float64(t.AlgorithmGBps),
		busGBps:       float64(t.BusGBps),
		isWrong:       t.Wrong != nil && *t.Wrong > 0,
		isUnchecked:   t.Wrong == nil,
	}
}
