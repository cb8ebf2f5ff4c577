// Package interpose puts an interposer under a job, and proves that it is there.
//
// A comparison would report "no overhead", and be wrong, in three ways. Each has its check:
//
//   - The library did not load: the dynamic loader skips a preload that it cannot use (loaded.go, evidence.go).
//   - It loaded but intercepts nothing, because the CUDA runtime looks functions up by name (intercepts.go).
//   - The baseline runs under an interposer too, which it inherited (inherited.go).
package interpose
