package launcher

import (
	"net"
	"strconv"
	"testing"
)

func TestRankZeroCanListenOnTheReservedPort(t *testing.T) {
	port, reservation, err := ReservePort()
	if err != nil {
		t.Fatal(err)
	}
	defer reservation.Close()

	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil {
		t.Fatal(err)
	}

	listener.Close()
}
