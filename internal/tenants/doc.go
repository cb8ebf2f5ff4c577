// Package tenants reads and changes what the `optimized` interposers on this node share. It is
// behind `gorun gpu`.
//
// A tenant is one job on one GPU. No daemon knows about them. Each of a job's processes writes a
// status file in a node directory (status.go), and a [Reader] adds those up into a [Snapshot],
// together with what NVML says (nvml.go). Reading takes no lock, so it never delays a tenant.
// [Reader.Limit] writes the file that the job's processes poll for changes (limit.go).
//
// Tenants write their own files, and may run as any user. So nothing in one is trusted: text is
// made printable, numbers are bounded, and the user is the file's owner.
//
// Packages top and metrics render a snapshot.
package tenants
