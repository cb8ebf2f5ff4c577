// Package remote starts a job on listed hosts, over ssh.
//
// The user's gorun calls [Run], and starts no rank itself. On each host it starts another gorun, the agent, which
// calls [Serve] and then runs the user's command line as one node of an ordinary job of several nodes:
//
//	user's gorun ─┬─ ssh ── agent, node 0 ── ranks      The nodes meet at node 0's rendezvous, which
//	              ├─ ssh ── agent, node 1 ── ranks      agrees on failures and restarts as it always does.
//	              └─ ...
//
// All that passes between the two goes through ssh's standard input and output, so no argument, variable or secret is
// on a command line, and the hosts need no route back to the user's machine. A launch has three steps:
//
//  1. Every agent prints its version, and describes its network. A host that fails here has been told nothing.
//  2. Node 0 is sent the job, and answers with the port of its rendezvous.
//  3. The other nodes are sent the job, with the address at which each can reach that port.
//
// After that, output comes back, and signals and standard input go out. Both sides send heartbeats. An agent whose
// connection ends or falls silent exits at once, which has its supervisor kill the ranks.
package remote
