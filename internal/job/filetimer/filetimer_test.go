package filetimer

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// send writes a request as torch's FileTimerClient does.
func send(t *testing.T, path string, pid int, scope string, expiration float64) {
	t.Helper()

	line := fmt.Sprintf(`{"version": 1, "pid": %d, "scope_id": %q, "expiration_time": %v, "signal": 9}`+"\n",
		pid, scope, expiration)

	if err := os.WriteFile(path, []byte(line), 0); err != nil {
		t.Fatal(err)
	}
}

func TestOnlyAnExpiredTimerSignalsItsProcess(t *testing.T) {
	const (
		past     = 1
		never    = 1e300
		released = -1
	)

	path := filepath.Join(t.TempDir(), "timers")
	said := make(chan string, 8)

	server, err := Serve(path, func(message string) { said <- message })
	if err != nil {
		t.Fatal(err)
	}

	sleeper := exec.CommandContext(t.Context(), "sleep", "60")
	if err := sleeper.Start(); err != nil {
		t.Fatal(err)
	}

	pid := sleeper.Process.Pid

	send(t, path, pid, "left", never)
	send(t, path, pid, "left", released)
	send(t, path, pid, "patient", never)
	send(t, path, pid, "hung", past)

	_ = sleeper.Wait()

	if status := sleeper.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGKILL {
		t.Fatalf("the process ended with %v, want SIGKILL", sleeper.ProcessState)
	}

	if message := <-said; !strings.Contains(message, `"hung"`) {
		t.Errorf("the message %q does not name the timer that expired", message)
	}

	if err := server.Close(); err != nil {
		t.Fatal(err)
	}

	if _, isKept := server.timers[timerKey{pid, "left"}]; isKept {
		t.Error("a released timer was kept")
	}

	if _, err := os.Stat(path); err == nil {
		t.Error("the pipe was left behind")
	}
}

func TestAFileInThePipesPlaceIsKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notes")
	if err := os.WriteFile(path, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}

	_, errServe := Serve(path, nil)

	if content, _ := os.ReadFile(path); errServe == nil || string(content) != "mine" {
		t.Errorf("error %v, and the file holds %q", errServe, content)
	}
}
