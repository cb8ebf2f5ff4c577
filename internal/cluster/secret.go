package cluster

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/rendezvous"
)

const maxSecret = 4096

// Secret returns the job's secret and where it came from: the file, else $GORUN_TOKEN, else a file
// in the user's configuration, which nodes that share a home directory all see.
func Secret(file string) (secret, source string, err error) {
	if token := strings.TrimSpace(os.Getenv("GORUN_TOKEN")); file == "" && token != "" {
		return token, "GORUN_TOKEN", nil
	}
	if file == "" {
		if file, err = ensureDefault(); err != nil {
			return "", "", failure.Usagef("a job of several nodes needs a secret, and none could be made (%w); set GORUN_TOKEN or --token-file", err)
		}
	}
	opened, err := os.Open(file)
	if err != nil {
		return "", "", failure.Usagef("--token-file: %w", err)
	}
	defer opened.Close()
	text, err := io.ReadAll(io.LimitReader(opened, maxSecret+1))
	if secret = strings.TrimSpace(strings.TrimPrefix(string(text), "\uFEFF")); err != nil || secret == "" || len(text) > maxSecret {
		return "", "", failure.Usagef("%s must hold a secret of 1 to %d bytes, the same on every node", file, maxSecret)
	}
	return secret, file, nil
}

// ensureDefault links a whole file into place, so that of nodes that race, all read the winner's.
func ensureDefault() (string, error) {
	config, err := os.UserConfigDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(config, "gorun", "token")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "token-")
	if err != nil {
		return "", err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(rendezvous.NewSecret() + "\n")
	if err = errors.Join(err, draft.Close()); err == nil {
		err = os.Link(draft.Name(), path)
	}
	if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	return path, err
}
