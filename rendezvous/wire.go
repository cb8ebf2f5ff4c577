// Package rendezvous is the store through which a job's ranks meet: a TCP server that the launcher
// embeds, and its client.
//
// Every connection first proves that it knows the job's secret, which never crosses the wire. Every
// operation has a deadline, and the error for a missed one names the ranks that were missing.
//
// On the wire a message is a four-byte big-endian length and then that many bytes of JSON.
package rendezvous

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
)

const (
	// MaxValue is the largest value that one operation carries.
	MaxValue = 32 << 20
	// MaxGroup is the most ranks that one barrier or gather has.
	MaxGroup = 1 << 20

	maxMessage = MaxValue/3*4 + 1<<20 // a value in base64, and room for the rest
)

const (
	opSet       = "set"
	opGet       = "get"
	opWait      = "wait"
	opBarrier   = "barrier"
	opGather    = "gather"
	opAllGather = "allgather"
	opClock     = "clock"
)

type request struct {
	Op        string   `json:"op"`
	Keys      []string `json:"keys"`
	Value     []byte   `json:"value,omitempty"`
	Rank      int      `json:"rank"`
	Size      int      `json:"size"`
	Round     int      `json:"round,omitempty"` // how often this rank has met under the key before
	TimeoutMS int64    `json:"timeout_ms"`
	// Application makes the connection a node's link to the coordinator.
	Application *Application `json:"application,omitempty"`
}

// A reply is a run of responses, each but the last marked More, so that a gather of any size fits.
type response struct {
	Values   [][]byte `json:"values,omitempty"`
	More     bool     `json:"more,omitempty"`
	Error    string   `json:"error,omitempty"`
	TimedOut bool     `json:"timed_out,omitempty"`
	Missing  []int    `json:"missing,omitempty"`
}

func writeMessage(w io.Writer, message any) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(body)), uint32(len(body))), body...))
	return err
}

func readMessage(r io.Reader, limit int, message any) error {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(header[:])
	if int64(size) > int64(limit) {
		return fmt.Errorf("a message of %d bytes is over the limit of %d", size, limit)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return json.Unmarshal(body, message)
}
