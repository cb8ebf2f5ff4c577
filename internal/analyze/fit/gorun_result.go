package fit

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
)

// readGorunResult reads what `gorun collectives --json` printed, into a table for each operation.
func readGorunResult(text []byte) ([]*table, error) {
	var result struct {
		results.Result

		Started any `json:"started"` // unused here, so any spelling of the time will do
	}

	if err := json.Unmarshal(text, &result); err != nil {
		return nil, fmt.Errorf("it is not a whole result of gorun's: %w", err)
	}

	if result.Workload != "collectives" {
		return nil, errors.New("it is not a result of the collectives workload; " +
			"make one with `gorun -n 2 collectives --out FILE`")
	}

	var tables []*table

	whyEmpty := errors.New("it has no cases")

	for _, c := range result.Cases {
		if c.Skipped != "" {
			whyEmpty = fmt.Errorf("every case was skipped: %.200q", c.Skipped)

			continue
		}

		op, row, err := readCase(c)
		if err != nil {
			return nil, err
		}

		if row.size == 0 {
			continue
		}

		at := slices.IndexFunc(tables, func(t *table) bool { return t.op == op })
		if at < 0 {
			at = len(tables)
			tables = append(tables, &table{
				op:    op,
				ranks: max(result.WorldSize, 0),
				nodes: countHosts(c),
				gpu:   result.Device.Name,
				onCPU: result.Device.Kind == "cpu",
			})
		}

		tables[at].rows = append(tables[at].rows, row)
	}

	if len(tables) == 0 {
		return nil, whyEmpty
	}

	return tables, nil
}

func countHosts(c results.Case) int {
	hosts := map[string]bool{}
	for _, rank := range c.Ranks {
		hosts[rank.Host] = true
	}

	return len(hosts)
}

// readCase reads a case, which is named OPERATION/BYTES or OPERATION/BYTES/in-place.
func readCase(c results.Case) (Operation, measurement, error) {
	name, inPlace := strings.CutSuffix(c.Name, "/in-place")
	opText, sizeText, _ := strings.Cut(name, "/")

	op, opErr := ParseOperation(opText)
	size, sizeErr := strconv.ParseUint(sizeText, 10, 63)

	if opErr != nil || sizeErr != nil {
		return "", measurement{}, fmt.Errorf("its case %.80q is not named OPERATION/BYTES", c.Name)
	}

	row := measurement{size: float64(size), isWrong: c.Wrong != ""}
	time := c.Metrics["time"]

	isUsable := time.Unit == "us" && point{row.size, time.Median}.isPlausible()
	if size > 0 && !isUsable {
		return "", measurement{}, fmt.Errorf(`its case %.80q has no usable "time" metric in "us"`, c.Name)
	}

	if inPlace {
		row.inPlaceUS = time.Median
	} else {
		row.outOfPlaceUS = time.Median
	}

	return op, row, nil
}
