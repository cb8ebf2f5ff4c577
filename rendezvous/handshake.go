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

// greeting is a message of the handshake, in which each side proves that it knows the secret:
//
//  1. The server sends a nonce.
//  2. The client sends its own nonce, and its proof.
//  3. The server sends its proof, or none if the client's was wrong.
type greeting struct {
	Version int    `json:"gorun_rendezvous"`
	Nonce   string `json:"nonce,omitempty"`
	Proof   []byte `json:"proof,omitempty"`
}

// proof signs both nonces. It includes the role, so that one side's proof is of no use to the other.
func proof(secret, role, serverNonce, clientNonce string) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "%s %s %s", role, serverNonce, clientNonce)

	return mac.Sum(nil)
}

func serverHandshake(conn io.ReadWriter, secret string) error {
	challenge := greeting{Version: protocolVersion, Nonce: rand.Text()}
	if err := writeMessage(conn, challenge); err != nil {
		return err
	}

	var answer greeting
	if err := readMessage(conn, maxGreeting, &answer); err != nil {
		return err
	}

	confirmation := greeting{Version: protocolVersion}

	if !hmac.Equal(answer.Proof, proof(secret, "client", challenge.Nonce, answer.Nonce)) {
		return errors.Join(ErrSecret, writeMessage(conn, confirmation))
	}

	confirmation.Proof = proof(secret, "server", challenge.Nonce, answer.Nonce)

	return writeMessage(conn, confirmation)
}

func clientHandshake(conn io.ReadWriter, secret string) error {
	var challenge greeting
	if err := readMessage(conn, maxGreeting, &challenge); err != nil {
		return fmt.Errorf("it does not answer as a gorun rendezvous: %w", err)
	}

	if challenge.Version != protocolVersion {
		return fmt.Errorf("%w: version %d there and %d here; run the same gorun everywhere",
			ErrProtocol, challenge.Version, protocolVersion)
	}

	answer := greeting{Version: protocolVersion, Nonce: rand.Text()}
	answer.Proof = proof(secret, "client", challenge.Nonce, answer.Nonce)

	if err := writeMessage(conn, answer); err != nil {
		return err
	}

	var confirmation greeting
	if err := readMessage(conn, maxGreeting, &confirmation); err != nil {
		return err
	}

	if !hmac.Equal(confirmation.Proof, proof(secret, "server", challenge.Nonce, answer.Nonce)) {
		return ErrSecret
	}

	return nil
}
