// Package plugins is the SDK for gorun's workloads and interposers. The built-in ones use it as
// anyone else would.
//
// A plugin is an executable named gorun-workload-NAME or gorun-interposer-NAME whose main makes one
// call, to [ServeWorkload] or [ServeInterposer].
//
// A workload says how to do one step and how to check its answer. gorun owns the rest: warm-up, how
// many steps each rank runs, telemetry and statistics. All of a plugin's functions run on one locked
// OS thread, because CUDA contexts belong to threads. Package device opens a rank's GPU and collectives.
//
// An interposer returns data: libraries to preload and variables to set.
package plugins
