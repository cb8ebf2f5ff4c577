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

const (
	secretVariable = "GORUN_TOKEN"
	maxSecretBytes = 4096
	byteOrderMark  = "\uFEFF"
)

// Secret returns the job's secret, and says where it came from. It reads the given file, else
// $GORUN_TOKEN, else a file in the user's configuration directory, which it creates on first use.
// Nodes that share a home directory therefore need no setting up.
func Secret(file string) (secret, source string, err error) {
	if file == "" {
		if token := strings.TrimSpace(os.Getenv(secretVariable)); token != "" {
			return token, secretVariable, nil
		}

		file, err = ensureDefaultSecret()
		if err != nil {
			return "", "", failure.Usagef("a job of several nodes needs a secret, and none could be made (%w); "+
				"set GORUN_TOKEN or --token-file", err)
		}
	}

	secret, err = readSecret(file)

	return secret, file, err
}

func readSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", failure.Usagef("--token-file: %w", err)
	}
	defer file.Close()

	content, err := io.ReadAll(io.LimitReader(file, maxSecretBytes+1))
	secret := strings.TrimSpace(strings.TrimPrefix(string(content), byteOrderMark))

	if err != nil || secret == "" || len(content) > maxSecretBytes {
		return "", failure.Usagef(
			"%s must hold a secret of 1 to %d bytes, the same on every node", path, maxSecretBytes)
	}

	return secret, nil
}

// ensureDefaultSecret returns the path of the user's own secret, and creates it if there is none.
func ensureDefaultSecret() (string, error) {
	configDir, err := os.UserConfigDir()
	if err != nil {
		return "", err
	}

	path := filepath.Join(configDir, "gorun", "token")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}

	return path, createOnce(path, rendezvous.NewSecret()+"\n")
}

// createOnce writes a private file unless it exists. A hard link puts the finished file in place,
// and never replaces one, so nodes that race all read the winner's content.
func createOnce(path, content string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}

	draft, err := os.CreateTemp(dir, "token-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())

	_, errWrite := draft.WriteString(content)
	if err := errors.Join(errWrite, draft.Close()); err != nil {
		return err
	}

	if err := os.Link(draft.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}

	return nil
}
