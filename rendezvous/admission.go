package rendezvous

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/gorun/gorun/failure"
)

// This file is the part of the coordinator that decides which nodes are in the job.

// apply takes a node's application. [coordinator.reviewApplicants] answers it.
func (c *coordinator) apply(m *member) {
	// A node that rejoins may have noticed the loss of its old link before the coordinator has.
	for _, earlier := range slices.Concat(c.members, c.applicants) {
		if m.id != "" && earlier.id == m.id {
			earlier.link.close()
			c.lose(earlier, errDisconnected)
		}
	}

	if m.Hosting && c.host == nil {
		c.beginJob(m)
		return
	}

	c.applicants = append(c.applicants, m)
}

// reviewApplicants admits or refuses each applicant, in the order of their arrival, unless it must wait.
func (c *coordinator) reviewApplicants() {
	applicants := c.applicants
	c.applicants = nil

	for _, m := range applicants {
		if !c.review(m) {
			c.applicants = append(c.applicants, m)
		}
	}
}

// review admits or refuses an applicant. It returns false if that cannot be decided yet.
func (c *coordinator) review(m *member) bool {
	if m.runID != "" && m.runID != c.runID {
		m.dismiss(refusal(m, "the job that it was in has ended"))
		return true
	}

	if difference := c.differenceInTerms(m); difference != "" {
		c.refuseMisconfigured(m, difference)
		return true
	}

	// A node that comes back to a job that has failed ends with the same status as the others.
	if c.verdict != nil && c.verdict.Status != 0 && m.runID != "" {
		m.dismiss(*c.verdict)
		return true
	}

	if c.verdict != nil {
		m.dismiss(refusal(m, "the job has ended"))
		return true
	}

	rivals, conflict := c.rivalsOf(m)
	if len(rivals) == 0 {
		c.admit(m)
		return true
	}

	// The applicant may be the replacement of a node that is dead or leaving, but not yet gone.
	if slices.ContainsFunc(rivals, func(rival *member) bool { return rival.mayMakeWayFor(m) }) {
		return false
	}

	c.refuseMisconfigured(m, conflict)

	return true
}

func (c *coordinator) admit(m *member) {
	c.members = append(c.members, m)
	c.lastArrival = time.Now()

	if c.running {
		c.endAttempt(nil, Ending{Message: fmt.Sprintf("a node on %s has joined", m.Host)})
	}
}

// rivalsOf returns the members of which one must go before the applicant has a place, and says why.
func (c *coordinator) rivalsOf(m *member) (rivals []*member, conflict string) {
	for _, other := range c.members {
		if m.NodeRank >= 0 && other.NodeRank == m.NodeRank {
			conflict = fmt.Sprintf("%s is node %d already; give each node its own --node-rank", other.Host, m.NodeRank)

			return []*member{other}, conflict
		}
	}

	if len(c.members) >= c.host.MaxNodes {
		return c.members, fmt.Sprintf("the job has all of its %d nodes", c.host.MaxNodes)
	}

	return nil, ""
}

// mayMakeWayFor reports whether the member is leaving, or has not shown that it outlived the applicant's
// arrival. A message that comes just after the arrival shows nothing: it may have been sent before.
func (m *member) mayMakeWayFor(applicant *member) bool {
	return m.leaving != nil || !m.link.heardAfter(applicant.arrived.Add(heartbeatInterval))
}

// refuseMisconfigured refuses a node. A job of a fixed size that has not started yet ends too, if the node
// was meant for it: it would only wait for that node in vain.
func (c *coordinator) refuseMisconfigured(m *member, reason string) {
	verdict := refusal(m, reason)
	m.dismiss(verdict)

	hasStarted := c.attempt > 0 || c.running
	needsNode := !c.host.isElastic() && len(c.members) < c.host.MaxNodes
	isSameJob := m.Job["--rdzv-id"] == c.host.Job["--rdzv-id"]

	if !hasStarted && needsNode && isSameJob {
		c.conclude(verdict)
	}
}

func refusal(m *member, reason string) Ending {
	return Ending{
		Status:  failure.StatusUsage,
		Final:   true,
		Message: fmt.Sprintf("the node on %s was refused: %s", m.Host, reason),
	}
}

// differenceInTerms describes the first setting in which the node differs from node 0, or returns "".
func (c *coordinator) differenceInTerms(m *member) string {
	ours := c.host.sharedSettings()
	theirs := m.sharedSettings()

	for _, name := range slices.Concat(slices.Sorted(maps.Keys(ours)), slices.Sorted(maps.Keys(theirs))) {
		if ours[name] != theirs[name] {
			return fmt.Sprintf("%s is %q there and %q on %s; give every node the same",
				name, theirs[name], ours[name], c.host.Host)
		}
	}

	return ""
}

// sharedSettings returns all that the nodes must agree on, by the name that the user knows.
func (a Application) sharedSettings() map[string]string {
	settings := map[string]string{}
	maps.Copy(settings, a.Job)

	settings["--nnodes"] = fmt.Sprintf("%d:%d", a.MinNodes, a.MaxNodes)
	settings["--max-restarts"] = strconv.Itoa(a.MaxRestarts)
	settings["whether --node-rank is given"] = strconv.FormatBool(a.NodeRank >= 0)

	return settings
}

// lose removes a node whose link has ended. An attempt that the node was in fails.
func (c *coordinator) lose(m *member, cause error) {
	if m == c.host {
		verdict := lostHost("on "+m.Host, cause)

		// Node 0 may end the job and leave without waiting for the others, as on a second Ctrl-C.
		if c.ending != nil && c.ending.Final {
			verdict = *c.ending
		}

		c.conclude(verdict)
	}

	wasInAttempt := c.running && m.node != notInAttempt && slices.Contains(c.members, m)
	c.remove(m)

	if wasInAttempt {
		message := fmt.Sprintf("lost node %d on %s: %v", m.node, m.Host, cause)
		c.endAttempt(nil, Ending{Status: failure.StatusFailed, Message: message})
	}
}

func (c *coordinator) remove(m *member) {
	isIt := func(other *member) bool { return other == m }

	c.members = slices.DeleteFunc(c.members, isIt)
	c.applicants = slices.DeleteFunc(c.applicants, isIt)
}

// removeStuckNodes removes the nodes that send heartbeats but do not get ready, such as one whose ranks
// cannot be killed. Without that, they would block the others for good.
func (c *coordinator) removeStuckNodes() {
	if c.running && c.ending == nil {
		return
	}

	for _, m := range slices.Clone(c.members) {
		limit := m.Grace + c.host.JoinTimeout
		isOverdue := m.Grace > 0 && !m.isReady() && time.Since(m.readyDueFrom) > limit

		if isOverdue && m != c.host {
			message := fmt.Sprintf("the node on %s was removed from the job: it was not ready after %s", m.Host, limit)
			m.dismiss(Ending{Status: failure.StatusTimeout, Final: true, Message: message})
			c.remove(m)
		}
	}
}
