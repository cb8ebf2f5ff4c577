package host

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-plugin"

	"github.com/gorun/gorun/plugins/pluginpb"
)

const maxHandshakeBytes = 4096

// The fields of a handshake line, such as "1|1|unix|/tmp/socket|grpc".
const (
	fieldCoreVersion = iota
	fieldProtocolVersion
	fieldNetwork
	fieldAddress
	fieldProtocol
	handshakeFields
)

// errNoHandshake says that the descriptor was closed with nothing written, most likely because the plugin died.
var errNoHandshake = errors.New("it exited or closed descriptor 3 first; its main must call the SDK's serve function")

// readHandshake reads and validates a plugin's handshake line. It does so before go-plugin can, because
// go-plugin's advice on a bad line assumes its own way of starting plugins.
func readHandshake(channel *os.File, timeout time.Duration) (string, error) {
	if err := channel.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return "", err
	}

	line, err := bufio.NewReader(io.LimitReader(channel, maxHandshakeBytes)).ReadString('\n')

	switch {
	case line == "" && errors.Is(err, os.ErrDeadlineExceeded):
		return "", fmt.Errorf("none came within %s; it hangs or is slow to start, "+
			"or writes the line elsewhere than to descriptor %d", timeout, pluginpb.HandshakeFD)
	case line == "":
		return "", errNoHandshake
	case err != nil:
		return "", fmt.Errorf("it wrote %.100q to descriptor %d, and no end of line", line, pluginpb.HandshakeFD)
	}

	if err := checkHandshake(strings.TrimSpace(line)); err != nil {
		return "", err
	}

	return line, channel.SetReadDeadline(time.Time{})
}

func checkHandshake(line string) error {
	fields := strings.Split(line, "|")

	// The versions come first, since a newer protocol may have other fields.
	if err := checkVersions(line, fields); err != nil {
		return err
	}

	// TCP is refused, because any user of the machine could reach the port.
	if len(fields) < handshakeFields || fields[fieldNetwork] != "unix" || fields[fieldProtocol] != "grpc" {
		return malformedHandshake(line)
	}

	if _, err := os.Stat(fields[fieldAddress]); err != nil {
		return fmt.Errorf("it names a socket that is not there (%w); it must listen first", err)
	}

	return nil
}

func checkVersions(line string, fields []string) error {
	if len(fields) <= fieldProtocolVersion {
		return malformedHandshake(line)
	}

	core, err := strconv.Atoi(fields[fieldCoreVersion])
	if err != nil || core < plugin.CoreProtocolVersion {
		return malformedHandshake(line)
	}

	ourVersion := int(pluginpb.Handshake.ProtocolVersion)

	version, err := strconv.Atoi(fields[fieldProtocolVersion])
	if err != nil || version < ourVersion {
		return malformedHandshake(line)
	}

	if core > plugin.CoreProtocolVersion || version > ourVersion {
		return fmt.Errorf("it is too new: it speaks protocol version %d|%d, and this gorun %d|%d; "+
			"update gorun, or rebuild the plugin on an older SDK",
			core, version, plugin.CoreProtocolVersion, ourVersion)
	}

	return nil
}

func malformedHandshake(line string) error {
	return fmt.Errorf("it wrote %.100q to descriptor %d, not %d|%d|unix|SOCKET|grpc",
		line, pluginpb.HandshakeFD, plugin.CoreProtocolVersion, pluginpb.Handshake.ProtocolVersion)
}
