// Package rendezvous is how the ranks and nodes of a job find each other. It has three parts.
//
// # The store
//
// A [Server] is a key-value store with barriers and gathers, which the launcher embeds. A rank reaches
// it with [Dial]. Every operation has a deadline, and the error for a missed one names the ranks that
// were missing.
//
// # Node membership
//
// On several nodes, the same server coordinates the job. Each node joins with [Client.Join], and then
// calls [Node.Next] before every attempt:
//
//	node                                coordinator, on node 0
//	Join(Application)            ->     checks the Terms
//	Next: "ready"                ->     waits for enough nodes
//	                             <-     Round: start your ranks
//	Fail(Ending), if they fail   ->     tells the other nodes, through Stops
//	Next: "ready"                ->     applies the RestartPolicy
//	                             <-     another Round, or the job's final Ending
//
// Both sides send heartbeats. A job is elastic if its MinNodes is below its MaxNodes: it then restarts
// when a node arrives or leaves. A node that loses its connection rejoins by itself. Only the loss of
// node 0, or of too many nodes for too long, ends a job that has restarts left.
//
// A job of a fixed size can lend the port where its nodes meet to its ranks: see [Application.WantsPort].
//
// # PMI
//
// [PMI] serves MPICH's process management interface to the ranks of one node, and uses the store to
// reach the other nodes.
//
// # On the wire
//
// A message is a four-byte big-endian length and then that many bytes of JSON. Every connection first
// proves that it knows the job's secret, which never crosses the wire. Traffic is not encrypted.
package rendezvous
