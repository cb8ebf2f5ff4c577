// Package quickstart shortens gorun's start, with settings that must be made before Go's runtime starts its threads.
// Import it for that effect. They are in a C constructor, in quickstart.c.
package quickstart

import "C"
