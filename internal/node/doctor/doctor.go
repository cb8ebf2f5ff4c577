// Package doctor finds out what this machine has of all that gorun can use, and how to get the rest.
//
// Each thing to look for is a [Check]: a name, a function that looks, and advice for when it is
// missing. [Checks] lists them, and [Run] turns them into findings, which the command line prints.
// To look for something new, add an entry to [Checks].
package doctor

import "context"

// Check is one thing to look for.
type Check struct {
	Name string
	// Look describes what it found, or returns an error that says what is missing.
	Look func() (string, error)
	// Advice says how to get the thing, or what needs it.
	Advice string
}

// Finding is the result of a check.
type Finding struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
	Advice string `json:"advice,omitempty"`
}

// Run makes the checks in order. A missing thing is a finding: the only error is an interruption.
func Run(ctx context.Context, checks []Check) ([]Finding, error) {
	findings := make([]Finding, 0, len(checks))

	for _, check := range checks {
		finding := check.run()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}

		findings = append(findings, finding)
	}

	return findings, nil
}

func (c Check) run() Finding {
	detail, err := c.Look()
	if err != nil {
		return Finding{Name: c.Name, Detail: err.Error(), Advice: c.Advice}
	}

	return Finding{Name: c.Name, OK: true, Detail: detail}
}
