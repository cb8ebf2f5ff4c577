package report

import (
	"fmt"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/units"
)

// matrix is one interposer's pairings, with victims as rows and neighbours as columns.
type matrix struct {
	victims    []string
	neighbours []string
	pairings   map[tenantPair]results.Pairing // those that were measured
	jobError   string                         // why the interposer's jobs stopped, if they did
	// prefix is "WORKLOAD/" if all tenants are cases of one workload. Labels leave it out.
	prefix string
}

type tenantPair struct {
	victim, neighbour string
}

func newMatrix(r *results.Isolation, interposer string) matrix {
	m := matrix{
		victims:    r.Victims,
		neighbours: append([]string{results.Alone}, r.Neighbours...),
		pairings:   map[tenantPair]results.Pairing{},
		jobError:   r.Errors[interposer],
	}

	for _, pairing := range r.Pairings {
		if pairing.Interposer == interposer {
			m.pairings[tenantPair{pairing.Victim, pairing.Neighbour}] = pairing
		}
	}
	if workloads := sortedKeys(r.Params); len(workloads) == 1 {
		m.prefix = workloads[0] + "/"
	}
	return m
}

func (m matrix) label(tenant string) string {
	return strings.TrimPrefix(tenant, m.prefix)
}

func (m matrix) count(matches func(results.Pairing) bool) int {
	count := 0
	for _, pairing := range m.pairings {
		if matches(pairing) {
			count++
		}
	}
	return count
}

func (m matrix) hasP99() bool {
	return m.count(func(p results.Pairing) bool { return !p.P99.Unmeasured }) > 0
}

func (m matrix) table() table {
	t := newTable(`victim \ neighbour`)
	for _, neighbour := range m.neighbours {
		t.Header = append(t.Header, m.label(neighbour))
	}

	for _, victim := range m.victims {
		row := []string{m.label(victim)}
		for _, neighbour := range m.neighbours {
			row = append(row, m.cellText(tenantPair{victim, neighbour}))
		}
		t.addRow(row...)
	}
	return t
}

func (m matrix) cellText(tenants tenantPair) string {
	pairing, measured := m.pairings[tenants]
	if !measured {
		return ""
	}
	if pairing.StarvedRounds > 0 {
		return markFailure("starved", pairingFailed(pairing))
	}
	if pairing.P99.Unmeasured {
		return achievedText(pairing, pairing.Throughput)
	}
	return achievedText(pairing, pairing.Throughput) + " / " + achievedText(pairing, pairing.P99)
}

// achievedText writes one of a pairing's two fractions.
func achievedText(pairing results.Pairing, achieved results.Kept) string {
	if pairing.StarvedRounds > 0 {
		return markFailure("starved", achieved.Failed)
	}
	return markFailure(fmt.Sprintf("%.2f", achieved.Fraction), achieved.Failed)
}

func markFailure(text string, failed bool) string {
	if failed {
		return text + "!"
	}
	return text
}

func pairingFailed(pairing results.Pairing) bool {
	return pairing.Throughput.Failed || pairing.P99.Failed
}

func (m matrix) verdict() string {
	if m.jobError != "" {
		return "FAILED: " + m.jobError
	}
	if len(m.pairings) == 0 {
		return "The test ended before this was measured."
	}

	onThroughput := m.count(func(p results.Pairing) bool { return p.Throughput.Failed })
	onP99 := m.count(func(p results.Pairing) bool { return p.P99.Failed })
	verdict := fmt.Sprintf("Of %s, %d fail on throughput", units.Count(len(m.pairings), "pairing"), onThroughput)
	if m.hasP99() {
		verdict += fmt.Sprintf(" and %d on p99", onP99)
	}
	verdict += "."

	if starved := m.starvedPairings(); len(starved) > 0 {
		verdict += " Starved, so that the neighbour had to be paused: " + strings.Join(starved, "; ") + "."
	}
	return verdict
}

func (m matrix) starvedPairings() []string {
	var starved []string
	for _, victim := range m.victims {
		for _, neighbour := range m.neighbours {
			rounds := m.pairings[tenantPair{victim, neighbour}].StarvedRounds
			if rounds > 0 {
				starved = append(starved, fmt.Sprintf("%s beside %s in %s",
					m.label(victim), m.label(neighbour), units.Count(rounds, "round")))
			}
		}
	}
	return starved
}
