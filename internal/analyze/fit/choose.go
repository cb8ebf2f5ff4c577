package fit

import (
	"fmt"
	"slices"
	"strings"
)

// chooseTable returns the runs of the wanted operation and rank count, merged into one table.
func (f *Fit) chooseTable(tables []*table, options Options) (*table, error) {
	inferMissing(tables, options)

	chosen := preferredTable(tables, options)

	var others []string

	for _, t := range tables {
		switch {
		case t == chosen:
		case chosen != nil && t.op == chosen.op && t.ranks == chosen.ranks:
			chosen.merge(t)
		default:
			others = append(others, t.String())
		}
	}

	if chosen == nil {
		return nil, fmt.Errorf("it has no table that matches --op and --ranks, only %s", listNames(others))
	}

	if len(others) > 0 {
		f.warn("the file also has %s; choose with --op and --ranks", listNames(others))
	}

	return chosen, nil
}

// preferredTable returns the first all-reduce that matches the options, else the first match, else nil.
func preferredTable(tables []*table, options Options) *table {
	var first *table

	for _, t := range tables {
		matchesOp := options.Op == "" || t.op == options.Op
		matchesRanks := options.Ranks == 0 || t.ranks == options.Ranks

		if !matchesOp || !matchesRanks {
			continue
		}

		if t.op == AllReduce {
			return t
		}

		if first == nil {
			first = t
		}
	}

	return first
}

// chooseRows keeps the table's rows of one data type and one reduction. Under nccl-tests' `-d all` or `-o all`
// a size has several rows, which are not repeats of one measurement.
func (f *Fit) chooseRows(t *table, options Options) error {
	var err error

	dataType := column{"type", "float", func(row measurement) string { return row.dataType }}

	f.DataType, err = f.keepOneValue(t, dataType, options.DataType)
	if err != nil {
		return err
	}

	reduction := column{"redop", "sum", func(row measurement) string { return row.reduction }}
	f.Reduction, err = f.keepOneValue(t, reduction, options.Reduction)

	return err
}

// column is one by which rows are chosen.
type column struct {
	name      string // in nccl-tests' header, and of gorun's flag
	preferred string // nccl-tests' default
	value     func(measurement) string
}

// keepOneValue keeps the rows that have the wanted value in a column, and returns that value.
// If none is wanted, it takes the column's preferred value, or else the first row's.
func (f *Fit) keepOneValue(t *table, c column, wanted string) (string, error) {
	present := map[string]bool{}
	for _, row := range t.rows {
		present[c.value(row)] = true
	}

	switch {
	case wanted != "":
	case present[c.preferred]:
		wanted = c.preferred
	default:
		wanted = c.value(t.rows[0])
	}

	var others []string

	for value := range present {
		if value != wanted && value != "" {
			others = append(others, value)
		}
	}

	switch {
	case !present[wanted] && len(others) == 0:
		return "", fmt.Errorf("it gives no %s for %s; leave out --%[1]s", c.name, t)
	case !present[wanted]:
		return "", fmt.Errorf("it has no rows of %s %q for %s, only of %s", c.name, wanted, t, listNames(others))
	case len(others) > 0:
		f.warn("fitted the rows of %s %s; the file also has %s; choose with --%[1]s", c.name, wanted, listNames(others))
	}

	// A row without the column, as in an old layout, belongs with any value.
	t.rows = slices.DeleteFunc(t.rows, func(row measurement) bool {
		return c.value(row) != wanted && c.value(row) != ""
	})

	return wanted, nil
}

// listNames joins the first few distinct names, in order.
func listNames(names []string) string {
	const maxListed = 12

	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) > maxListed {
		names = append(names[:maxListed], "more")
	}

	return strings.Join(names, ", ")
}
