package rendezvous

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	protocolVersion  = 1
	maxGreeting      = 1024
	handshakeTimeout = 10 * time.Second
)

// ErrSecret means that the two ends hold different secrets.
var ErrSecret = errors.New("the job's secret does not match")

// ErrProtocol means that the other end speaks another version of the protocol.
var ErrProtocol = errors.New("different rendezvous protocols")

// NewSecret returns a random secret for one job.
func NewSecret() string { return rand.Text() }

// The server greets with a nonce, the client answers with its own and a proof, and the server
// answers with its proof, or with none if the client's was wrong.
type greeting struct {
	Version int    `json:"gorun_rendezvous"`
	Nonce   string `json:"nonce,omitempty"`
	Proof   []byte `json:"proof,omitempty"`
}

func proof(secret, role, serverNonce, clientNonce string) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "%s %s %s", role, serverNonce, clientNonce)
	return mac.Sum(nil)
}

func admit(conn io.ReadWriter, secret string) error {
	nonce := rand.Text()
	if err := writeMessage(conn, greeting{Version: protocolVersion, Nonce: nonce}); err != nil {
		return err
	}
	var answer greeting
	if err := readMessage(conn, maxGreeting, &answer); err != nil {
		return err
	}
	if !hmac.Equal(answer.Proof, proof(secret, "client", nonce, answer.Nonce)) {
		return errors.Join(ErrSecret, writeMessage(conn, greeting{Version: protocolVersion}))
	}
	return writeMessage(conn, greeting{Version: protocolVersion, Proof: proof(secret, "server", nonce, answer.Nonce)})
}

func introduce(conn io.ReadWriter, secret string) error {
	var challenge, verdict greeting
	if err := readMessage(conn, maxGreeting, &challenge); err != nil {
		return fmt.Errorf("it does not answer as a gorun rendezvous: %w", err)
	}
	if challenge.Version != protocolVersion {
		return fmt.Errorf("%w: version %d there and %d here; run the same gorun everywhere",
			ErrProtocol, challenge.Version, protocolVersion)
	}
	nonce := rand.Text()
	answer := greeting{Version: protocolVersion, Nonce: nonce, Proof: proof(secret, "client", challenge.Nonce, nonce)}
	if err := writeMessage(conn, answer); err != nil {
		return err
	}
	if err := readMessage(conn, maxGreeting, &verdict); err != nil {
		return err
	}
	if !hmac.Equal(verdict.Proof, proof(secret, "server", challenge.Nonce, nonce)) {
		return ErrSecret
	}
	return nil
}
