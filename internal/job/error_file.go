package job

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
)

// errorFileVariable names the file where torch's @record decorator writes an uncaught exception.
const errorFileVariable = "TORCHELASTIC_ERROR_FILE"

const (
	maxErrorFileBytes = 16 << 20
	tracebackLines    = 20
)

// readErrorFile decodes a rank's error file into record, and reports whether it could.
func readErrorFile(rank launcher.Spec, record any) bool {
	path, _ := launcher.LookupEnv(rank.Env, errorFileVariable)

	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()

	return json.NewDecoder(io.LimitReader(file, maxErrorFileBytes)).Decode(record) == nil
}

// readTraceback returns the last lines of the traceback in a rank's error file, or nil if there is none.
func readTraceback(rank launcher.Spec) []string {
	var record struct {
		Message struct {
			ExtraInfo struct {
				Traceback string `json:"py_callstack"`
			}
		}
	}

	if !readErrorFile(rank, &record) || record.Message.ExtraInfo.Traceback == "" {
		return nil
	}

	lines := strings.Split(strings.TrimRight(record.Message.ExtraInfo.Traceback, "\n"), "\n")

	return lines[max(0, len(lines)-tracebackLines):]
}

// passOnErrorFile copies the error file of the rank that failed the job to gorun's own, with the
// job's status added. Schedulers such as TorchX name that file to torchrun, and read the cause there.
func passOnErrorFile(jobErr error, ranks []launcher.Spec) error {
	path := os.Getenv(errorFileVariable)

	failed, isFailure := errors.AsType[*failure.Error](jobErr)
	if path == "" || !isFailure {
		return nil
	}

	for _, rank := range ranks {
		var record map[string]any
		if rank.Rank != failed.Rank || !readErrorFile(rank, &record) {
			continue
		}

		if message, hasFields := record["message"].(map[string]any); hasFields {
			message["errorCode"] = failed.ExitStatus()
		}

		content, err := json.Marshal(record)
		if err != nil {
			return err
		}

		return os.WriteFile(path, content, 0o666)
	}

	return nil
}
