// Package job runs one job, from what the user asked for to its outcome.
//
// A job is a program, which runs as it would under torchrun or mpirun, or a workload, which the
// harness measures. Both take the same path:
//
//  1. A [Request] says what the user asked for.
//  2. [Node.Attempt] meets the job's other nodes, and begins an attempt (attempts.go).
//  3. The launch extensions each contribute variables, preloads and descriptors, which are merged
//     into one launch plan (plan.go, extensions.go). --dry-run prints that plan.
//  4. The launcher starts the ranks, and one monitor watches them (monitor.go).
//  5. What ended the attempt becomes a failure.Error, from which the restart policy decides
//     whether another attempt follows (ending.go).
//
// To change what a rank starts with, write a launch extension and add it to the list in extensions.go.
package job
