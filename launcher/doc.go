// Package launcher runs a set of processes as one job on one node: specs go in, and an outcome
// comes out.
//
// Describe each process with a [Spec], collect them in a [Plan], and call [Start]. The first process
// to fail ends the job. [Job.Wait] returns the [Outcome] once every process and all of their
// descendants are gone.
//
// # The supervisor
//
// The processes are not children of the caller, but of a supervisor:
//
//	caller ── control socket ── supervisor ─┬─ rank 0
//	(job.go)   (protocol.go)  (supervisor.go) └─ rank 1 ...
//
// The supervisor is a subreaper in a session of its own. It kills its whole tree when the job ends
// or the caller dies, and the caller does the same if the supervisor dies. So nothing outlives a
// SIGKILL of either, and neither needs root or a cgroup.
//
// gorun's first supervisor starts while gorun itself is starting: see [Standby].
//
// The supervisor may be the calling program run again, so main must begin with [SuperviseIfAsked].
//
// # Output
//
// The supervisor reads each process's standard output and standard error from pipes, and writes them
// to its own in whole lines, so that lines of different processes never mix. A [Route] tags a stream,
// hides it, or copies it to a file. With [Plan.Terminals], pseudo-terminals take the place of pipes.
//
// A slow reader of the console slows the processes. It cannot delay a job that is told to stop, or keep
// anything out of a log file, because an [OutputQueue] stands in between.
package launcher
