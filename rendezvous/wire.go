package rendezvous

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
)

const (
	// MaxValue is the size in bytes of the largest value that one operation carries.
	MaxValue = 32 << 20
	// MaxGroup is the most ranks that one barrier or gather has.
	MaxGroup = 1 << 20

	// maxMessage fits a value in base64, with a mebibyte to spare for the other fields.
	maxMessage = MaxValue/3*4 + 1<<20
	headerSize = 4
)

// The operations that a request can name.
const (
	opSet       = "set"
	opGet       = "get"
	opWait      = "wait"
	opBarrier   = "barrier"
	opGather    = "gather"
	opAllGather = "allgather"
	opClock     = "clock"
	// opJoin turns the connection into a node's link to the coordinator.
	opJoin = "join"
)

// isCollective reports whether the operation waits for every rank.
func isCollective(op string) bool {
	return op == opBarrier || op == opGather || op == opAllGather
}

// request is a client's message to the server.
type request struct {
	Op    string   `json:"op"`
	Keys  []string `json:"keys"`
	Value []byte   `json:"value,omitempty"`
	Rank  int      `json:"rank"`
	Size  int      `json:"size"`
	// Sequence counts the collectives that this rank has already called under the key.
	Sequence  int   `json:"round,omitempty"`
	TimeoutMS int64 `json:"timeout_ms"`

	// The rest is for opJoin.
	Application *Application `json:"application,omitempty"`
	NodeID      string       `json:"node_id,omitempty"` // random, and the same each time that a node joins
	RunID       string       `json:"run_id,omitempty"`  // of the job that a rejoining node has run in
}

// response is the server's answer, or a part of it. A gather of any size fits, because the values are
// spread over several responses, each but the last marked More.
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

	frame := make([]byte, 0, headerSize+len(body))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(body)))
	frame = append(frame, body...)

	_, err = w.Write(frame)

	return err
}

// readMessage decodes the next message, which may be at most limit bytes long.
func readMessage(r io.Reader, limit int, message any) error {
	var header [headerSize]byte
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
