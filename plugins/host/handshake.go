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

const maxHandshake = 4096

// errSilent is the one fault of a handshake that a plugin's death would explain better.
var errSilent = errors.New("it exited or closed descriptor 3 first; its main must call the SDK's serve function")

// readHandshake reads and judges the line before go-plugin does, whose advice is for its own way of starting plugins.
func readHandshake(channel *os.File, timeout time.Duration) (string, error) {
	if err := channel.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return "", err
	}
	line, err := bufio.NewReader(io.LimitReader(channel, maxHandshake)).ReadString('\n')
	switch {
	case line == "" && errors.Is(err, os.ErrDeadlineExceeded):
		return "", fmt.Errorf("none came within %s; it hangs or is slow to start, or writes the line elsewhere than to descriptor %d",
			timeout, pluginpb.HandshakeFD)
	case line == "":
		return "", errSilent
	case err != nil:
		return "", fmt.Errorf("it wrote %.100q to descriptor %d, and no end of line", line, pluginpb.HandshakeFD)
	}
	return line, errors.Join(checkHandshake(strings.TrimSpace(line)), channel.SetReadDeadline(time.Time{}))
}

func checkHandshake(line string) error {
	ours := int(pluginpb.Handshake.ProtocolVersion)
	malformed := fmt.Errorf("it wrote %.100q to descriptor %d, not %d|%d|unix|SOCKET|grpc", line, pluginpb.HandshakeFD, plugin.CoreProtocolVersion, ours)
	fields := strings.Split(line, "|")
	if len(fields) < 2 {
		return malformed
	}
	core, errCore := strconv.Atoi(fields[0])
	theirs, errTheirs := strconv.Atoi(fields[1])
	switch {
	case errCore != nil || errTheirs != nil || core < plugin.CoreProtocolVersion || theirs < ours:
		return malformed
	case core > plugin.CoreProtocolVersion || theirs > ours:
		return fmt.Errorf("it is too new: it speaks protocol version %d|%d, and this gorun %d|%d; update gorun, or rebuild the plugin on an older SDK",
			core, theirs, plugin.CoreProtocolVersion, ours)
	case len(fields) < 5 || fields[2] != "unix" || fields[4] != "grpc": // any user of the machine could reach a TCP port
		return malformed
	}
	if _, err := os.Stat(fields[3]); err != nil {
		return fmt.Errorf("it names a socket that is not there (%w); it must listen first", err)
	}
	return nil
}
