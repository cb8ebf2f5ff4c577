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

// readResult reads what `gorun collectives --json` printed. Its cases are named OP/BYTES and OP/BYTES/in-place.
func readResult(text []byte) (tables []*table, err error) {
	var r struct {
		results.Result
		Started any `json:"started"` // unused, so it may be respelt
	}
	if err := json.Unmarshal(text, &r); err != nil {
		return nil, fmt.Errorf("it is not a whole result of gorun's: %w", err)
	} else if r.Workload != "collectives" {
		return nil, errors.New("it is not a result of the collectives workload; make one with `gorun -n 2 collectives --out FILE`")
	}
	skipped := "it has no cases"
	for _, c := range r.Cases {
		if c.Skipped != "" {
			skipped = fmt.Sprintf("every case was skipped: %.200q", c.Skipped)
			continue
		}
		name, inPlace := strings.CutSuffix(c.Name, "/in-place")
		opName, sizeText, _ := strings.Cut(name, "/")
		op, errOp := ParseOperation(opName)
		size, errSize := strconv.ParseUint(sizeText, 10, 63)
		p := point{float64(size), c.Metrics["time"].Median}
		if errOp != nil || errSize != nil {
			return nil, fmt.Errorf("its case %.80q is not named OPERATION/BYTES", c.Name)
		} else if size == 0 {
			continue
		} else if c.Metrics["time"].Unit != "us" || !p.plausible() {
			return nil, fmt.Errorf(`its case %.80q has no usable "time" metric in "us"`, c.Name)
		}
		at := slices.IndexFunc(tables, func(t *table) bool { return t.op == op })
		if at < 0 {
			at, tables = len(tables), append(tables, &table{op: op, ranks: max(r.WorldSize, 0), onCPU: r.Device.Kind == "cpu"})
		}
		if t := tables[at]; inPlace {
			t.inPlace = append(t.inPlace, p)
		} else {
			t.outOfPlace = append(t.outOfPlace, p)
		}
		if c.Wrong != "" {
			tables[at].wrong++
		}
	}
	if len(tables) == 0 {
		return nil, errors.New(skipped)
	}
	return tables, nil
}
