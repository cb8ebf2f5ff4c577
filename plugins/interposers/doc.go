// Package interposers holds the built-in interposer plugins, one to a file.
//
// An interposer is a library that sits between a program and the CUDA driver, to enforce limits or to observe
// calls. Its plugin only returns data: the library to preload, and the variables that configure it.
// These are written on the public SDK, as anybody else's would be.
package interposers
