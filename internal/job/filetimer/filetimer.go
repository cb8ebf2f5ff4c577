// Package filetimer serves torch's file-based watchdog timers, as torchrun does when
// TORCHELASTIC_ENABLE_FILE_TIMER is 1.
//
// A script wraps code that may hang in torch.distributed.elastic.timer.expires. Its FileTimerClient
// then writes a line of JSON to a named pipe on entering the block, and another on leaving it. If
// the deadline comes first, the [Server] sends the process the signal that it asked for.
package filetimer

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"
)

// longestTimer keeps a far deadline from overflowing a Duration.
const longestTimer = 365 * 24 * time.Hour

// request is a line from FileTimerClient.
type request struct {
	PID     int    `json:"pid"`
	ScopeID string `json:"scope_id"`
	// Expiration is in seconds since the epoch. It is negative to cancel the timer.
	Expiration float64        `json:"expiration_time"`
	Signal     syscall.Signal `json:"signal"`
}

type timerKey struct {
	pid     int
	scopeID string
}

// Server reads requests from a named pipe, and keeps their timers.
type Server struct {
	pipe    *os.File
	say     func(string)
	reading sync.WaitGroup

	// timers belongs to the reading goroutine, until that has ended.
	timers map[timerKey]*time.Timer
}

// Serve makes a named pipe that only this user can write to, and serves it until [Server.Close].
// It calls say for each timer that expires.
func Serve(path string, say func(string)) (*Server, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		_ = os.Remove(path) // a killed job's; Mkfifo reports it if it stays
	}

	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, &fs.PathError{Op: "mkfifo", Path: path, Err: err}
	}

	// A client opens the pipe for each request. Being a writer too keeps that from reading as its end.
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}

	s := &Server{pipe: pipe, say: say, timers: map[timerKey]*time.Timer{}}
	s.reading.Go(s.read)

	return s, nil
}

// Close cancels every timer, and removes the pipe.
func (s *Server) Close() error {
	err := s.pipe.Close()
	s.reading.Wait()

	for _, timer := range s.timers {
		timer.Stop()
	}

	if errRemove := os.Remove(s.pipe.Name()); !errors.Is(errRemove, fs.ErrNotExist) {
		return errors.Join(err, errRemove)
	}

	return err
}

func (s *Server) read() {
	lines := bufio.NewScanner(s.pipe)

	for lines.Scan() {
		// To kill(2), a pid below 1 means a whole group of processes.
		var r request
		if err := json.Unmarshal(lines.Bytes(), &r); err != nil || r.PID < 1 {
			s.say(fmt.Sprintf("ignoring a watchdog timer that is not in torch's format: %.80q", lines.Text()))

			continue
		}

		s.handle(r)
	}
}

// handle replaces the timer of the request's scope, or cancels it.
func (s *Server) handle(r request) {
	key := timerKey{r.PID, r.ScopeID}

	if earlier := s.timers[key]; earlier != nil {
		earlier.Stop()
		delete(s.timers, key)
	}

	if r.Expiration < 0 || r.Signal <= 0 {
		return
	}

	// This holds a pidfd, so a later process with the same number is safe. On Unix it never fails.
	process, _ := os.FindProcess(r.PID)

	now := float64(time.Now().UnixMicro()) / 1e6
	seconds := min(r.Expiration-now, longestTimer.Seconds())

	s.timers[key] = time.AfterFunc(time.Duration(seconds*float64(time.Second)), func() { s.expire(r, process) })
}

func (s *Server) expire(r request, process *os.Process) {
	// An error means that the process has ended.
	if err := process.Signal(r.Signal); err == nil {
		s.say(fmt.Sprintf("the watchdog timer %q of pid %d expired, so it was sent signal %d",
			r.ScopeID, r.PID, r.Signal))
	}
}
