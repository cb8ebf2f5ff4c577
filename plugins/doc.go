// Package plugins is the SDK for gorun's workloads and interposers. The built-in ones use it as
// anyone else would.
//
// A plugin is an executable named gorun-workload-NAME or gorun-interposer-NAME, whose main function makes
// one call: to [ServeWorkload] or to [ServeInterposer]. `gorun plugin new NAME` writes a project to start from.
//
// # Workloads
//
// A [Workload] says how to do one step, and how to check its result. gorun does the rest: warm-up, the
// number of steps, telemetry and statistics. It calls a workload in this order:
//
//  1. Workload.Plan, in a process of its own, before any rank starts.
//  2. Workload.Setup, in one new process for each rank. It returns a [Case] for each thing to measure.
//  3. Case.Step, many times, in batches. Only this is timed.
//  4. Case.Verify, which checks the result of the last step.
//  5. The clean-ups given to [Rank.Defer].
//
// All of these run on one locked OS thread, because a CUDA context is current on a thread.
// Package device opens a rank's GPU and its collectives, and package plugintest tests a plugin.
//
// # Interposers
//
// An [Interposer] describes a library that sits between a job and the CUDA driver. It only returns data:
// the libraries to preload and the variables to set. gorun applies them to each rank.
package plugins
