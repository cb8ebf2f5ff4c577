// Package host is gorun's side of the plugin protocol. It finds plugins, starts them, calls them and stops them.
// Plugin authors use package plugins instead.
//
// A [Catalog] finds a [Plugin] by name, without running it. [Start] runs the plugin under the launcher,
// once for each rank, and returns a [Group] with a gRPC connection to each process. [Open] starts a single
// process and returns a [Client], for the calls that come before and after a job: Describe, Plan, Prepare
// and Release.
//
// A plugin is somebody else's program, so every wait for it is bounded and every response is validated
// here. The rest of gorun can rely on what this package returns.
package host
