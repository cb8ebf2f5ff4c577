//nolint:revive // The parameters are the library's, and their names document them whether they are used or not.
package pmix

// The library calls these functions from its one progress thread, so none may block. Each copies its arguments, and
// either finishes at once or answers later, from a goroutine, through the callback that it was given.

/*
#include "binding.h"
*/
import "C"

import (
	"bytes"
	"encoding/binary"
	"errors"
	"runtime/cgo"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"
)

const (
	// groupDataKey holds the addresses of a group's members.
	groupDataKey = "pmix.grp.endpt"
	// contextIDBytes is the size of the context ID that begins each node's part of a group's exchange.
	contextIDBytes = 8
	// defaultLookupWait is for a lookup that asks to wait and sets no limit.
	defaultLookupWait = time.Hour
)

// contextIDs counts the IDs that this node has proposed for groups.
var contextIDs atomic.Uint32

//export pmixConnected
func pmixConnected(proc *C.pmix_proc_t, object, callback, context unsafe.Pointer) C.int {
	rank := int(proc.rank)
	server.host.Connected(rank)

	if len(server.job.Hosts) > 1 {
		go func() { C.server_request_committed(procOf(rank)) }()
	}

	return C.PMIX_OPERATION_SUCCEEDED
}

//export pmixCommitted
func pmixCommitted(status C.int, data *C.char, size C.size_t, rank C.uintptr_t) {
	if status == C.PMIX_SUCCESS {
		go server.host.ShareCommitted(int(rank), readBytes(data, size))
	}
}

//export pmixFinalized
func pmixFinalized(proc *C.pmix_proc_t, object, callback, context unsafe.Pointer) C.int {
	server.host.Finalized(int(proc.rank))

	return C.PMIX_OPERATION_SUCCEEDED
}

// pmixAbort lets the rank go on to exit, so that it can print its reasons first.
//
//export pmixAbort
func pmixAbort(
	proc *C.pmix_proc_t, object unsafe.Pointer, code C.int, message *C.char, procs *C.pmix_proc_t, count C.size_t,
	callback, context unsafe.Pointer,
) C.int {
	server.host.Aborted(int(proc.rank), int(code))

	replyInOrder(callback, context, C.PMIX_SUCCESS)

	return C.PMIX_SUCCESS
}

// pmixLog refuses a rank's message, such as the text of an MPI error. The rank then prints it on its own standard
// error, where it is tagged and logged like the rest. With no such function, the library would drop it.
//
//export pmixLog
func pmixLog(
	proc *C.pmix_proc_t, data *C.pmix_info_t, count C.size_t, infos *C.pmix_info_t, infoCount C.size_t,
	callback, context unsafe.Pointer,
) {
	if callback != nil {
		replyInOrder(callback, context, C.PMIX_ERR_NOT_SUPPORTED)
	}
}

// lastReply is closed once the latest of replyInOrder's answers has been given. Only the progress thread uses it.
var lastReply chan struct{}

// replyInOrder answers after its earlier answers, so that a rank has printed its error before it is let exit.
func replyInOrder(callback, context unsafe.Pointer, status C.int) {
	previous := lastReply
	done := make(chan struct{})
	lastReply = done

	go func() {
		defer close(done)

		if previous != nil {
			<-previous
		}

		C.reply_status(callback, context, status)
	}()
}

// pmixSpawn leaves out the arguments that follow.
//
//export pmixSpawn
func pmixSpawn(proc *C.pmix_proc_t) C.int {
	server.host.AskedToSpawn(int(proc.rank))

	return C.PMIX_ERR_NOT_SUPPORTED
}

//export pmixFence
func pmixFence(
	procs *C.pmix_proc_t, count C.size_t, infos *C.pmix_info_t, infoCount C.size_t, data *C.char, size C.size_t,
	callback, context unsafe.Pointer,
) C.int {
	ranks, areOurs := readRanks(procs, count)
	if !areOurs {
		return C.PMIX_ERR_NOT_SUPPORTED
	}

	ours := readBytes(data, size)

	go func() {
		parts, err := server.host.Exchange("fence", ranks, ours)
		replyWithData(callback, context, bytes.Join(parts, nil), err)
	}()

	return C.PMIX_SUCCESS
}

//export pmixConnect
func pmixConnect(
	procs *C.pmix_proc_t, count C.size_t, infos *C.pmix_info_t, infoCount C.size_t, callback, context unsafe.Pointer,
) C.int {
	ranks, areOurs := readRanks(procs, count)
	if !areOurs {
		return C.PMIX_ERR_NOT_SUPPORTED
	}

	go func() {
		_, err := server.host.Exchange("connect", ranks, nil)
		C.reply_status(callback, context, statusOf(err))
	}()

	return C.PMIX_SUCCESS
}

// pmixDirectModex asks for the addresses of a rank on another node, which no fence has brought.
//
//export pmixDirectModex
func pmixDirectModex(
	proc *C.pmix_proc_t, infos *C.pmix_info_t, infoCount C.size_t, callback, context unsafe.Pointer,
) C.int {
	ranks, _ := readRanks(proc, 1)
	if len(ranks) == 0 {
		return C.PMIX_ERR_NOT_FOUND
	}

	go func() {
		data, err := server.host.Committed(ranks[0])
		replyWithData(callback, context, data, err)
	}()

	return C.PMIX_SUCCESS
}

// pmixGroup constructs or destructs a group, from which MPI's sessions make a communicator.
//
//export pmixGroup
func pmixGroup(
	operation C.int, name *C.char, procs *C.pmix_proc_t, count C.size_t, infos *C.pmix_info_t, infoCount C.size_t,
	callback, context unsafe.Pointer,
) C.int {
	// The host keeps nothing of a group. And OpenPMIx 5.0 hangs if the end of a local one is answered later.
	if operation != C.PMIX_GROUP_CONSTRUCT {
		return C.PMIX_OPERATION_SUCCEEDED
	}

	ranks, areOurs := readRanks(procs, count)
	if !areOurs {
		return C.PMIX_ERR_NOT_SUPPORTED
	}

	exchange := "group " + C.GoString(name)
	members := slices.Clone(unsafe.Slice(procs, count))
	data, _ := readAttributes(infos, infoCount)[groupDataKey].([]byte)

	// Each node proposes an ID that no other would, and the first node's wins.
	proposal := uint64(server.job.Node+1)<<32 | uint64(contextIDs.Add(1))
	ours := append(binary.BigEndian.AppendUint64(nil, proposal), data...)

	go func() {
		parts, err := server.host.Exchange(exchange, ranks, ours)

		var answer []attribute
		if err == nil {
			answer = describeGroup(members, parts)
		}

		memory := new(arena)
		infos, count := memory.infos(answer)
		C.reply_infos(callback, context, statusOf(err), infos, count, C.uintptr_t(cgo.NewHandle(memory)))
	}()

	return C.PMIX_SUCCESS
}

func describeGroup(members []C.pmix_proc_t, parts [][]byte) []attribute {
	answer := []attribute{
		{"pmix.grp.ctxid", binary.BigEndian.Uint64(parts[0])},
		{"pmix.grp.mbrs", members},
	}

	var data []byte
	for _, part := range parts {
		data = append(data, part[contextIDBytes:]...)
	}

	if len(data) > 0 {
		answer = append(answer, attribute{groupDataKey, data})
	}

	return answer
}

//export pmixPublish
func pmixPublish(proc *C.pmix_proc_t, infos *C.pmix_info_t, count C.size_t, callback, context unsafe.Pointer) C.int {
	attributes := readAttributes(infos, count)
	persistence, _ := attributes["pmix.persist"].(int)
	entries := map[string]Entry{}

	for name, value := range attributes {
		if strings.HasPrefix(name, "pmix.") {
			continue // a directive, and not a name
		}

		entry := Entry{Rank: int(proc.rank), ReadOnce: persistence == C.PMIX_PERSIST_FIRST_READ}

		switch value := value.(type) {
		case string:
			entry.Value = []byte(value)
			entry.IsText = true
		case []byte:
			entry.Value = value
		default:
			return C.PMIX_ERR_NOT_SUPPORTED
		}

		entries[name] = entry
	}

	go func() {
		var errs []error
		for name, entry := range entries {
			errs = append(errs, server.host.Publish(name, entry))
		}

		C.reply_status(callback, context, statusOf(errors.Join(errs...)))
	}()

	return C.PMIX_SUCCESS
}

//export pmixLookup
func pmixLookup(
	proc *C.pmix_proc_t, keys **C.char, infos *C.pmix_info_t, count C.size_t, callback, context unsafe.Pointer,
) C.int {
	names := readStrings(keys)
	wait := lookupWait(readAttributes(infos, count))

	go func() {
		// The library never says when it has done with this answer, so it is never freed. It is small, and rare.
		var memory arena

		found := allocate[C.pmix_pdata_t](&memory, len(names))

		for i, name := range names {
			entry, err := server.host.Lookup(name, wait)
			if err != nil {
				C.reply_lookup(callback, context, statusOf(err), nil, 0)

				return
			}

			var value any = entry.Value
			if entry.IsText {
				value = string(entry.Value)
			}

			found[i].proc = *procOf(entry.Rank)
			setName(found[i].key[:], name)
			memory.store(&found[i].value, value)
		}

		C.reply_lookup(callback, context, C.PMIX_SUCCESS, unsafe.SliceData(found), C.size_t(len(found)))
	}()

	return C.PMIX_SUCCESS
}

func lookupWait(directives map[string]any) time.Duration {
	if _, waits := directives["pmix.wait"]; !waits {
		return 0
	}

	if seconds, _ := directives["pmix.timeout"].(int); seconds > 0 {
		return time.Duration(seconds) * time.Second
	}

	return defaultLookupWait
}

//export pmixUnpublish
func pmixUnpublish(
	proc *C.pmix_proc_t, keys **C.char, infos *C.pmix_info_t, count C.size_t, callback, context unsafe.Pointer,
) C.int {
	names := readStrings(keys)

	go func() {
		var errs []error
		for _, name := range names {
			errs = append(errs, server.host.Unpublish(name))
		}

		C.reply_status(callback, context, statusOf(errors.Join(errs...)))
	}()

	return C.PMIX_SUCCESS
}

//export pmixRelease
func pmixRelease(memory C.uintptr_t) {
	handle := cgo.Handle(memory)
	handle.Value().(*arena).free()
	handle.Delete()
}

func replyWithData(callback, context unsafe.Pointer, data []byte, err error) {
	memory := new(arena)
	handle := C.uintptr_t(cgo.NewHandle(memory))

	C.reply_data(callback, context, statusOf(err), memory.bytes(data), C.size_t(len(data)), handle)
}

// readRanks returns the processes' ranks in order, or none if they are the whole job. areOurs is false if one of the
// processes is not of this job.
func readRanks(procs *C.pmix_proc_t, count C.size_t) (ranks []int, areOurs bool) {
	for _, proc := range unsafe.Slice(procs, count) {
		switch {
		case C.GoString(&proc.nspace[0]) != server.job.Namespace:
			return nil, false
		case proc.rank >= C.PMIX_RANK_VALID:
			return nil, true
		case int(proc.rank) >= server.job.Size():
			return nil, false
		}

		ranks = append(ranks, int(proc.rank))
	}

	slices.Sort(ranks)

	return ranks, true
}

func statusOf(err error) C.int {
	switch {
	case err == nil:
		return C.PMIX_SUCCESS
	case errors.Is(err, ErrNotFound):
		return C.PMIX_ERR_NOT_FOUND
	default:
		return C.PMIX_ERROR
	}
}
