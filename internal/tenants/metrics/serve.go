package metrics

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/gorun/gorun/internal/tenants"
	"github.com/gorun/gorun/units"
)

const (
	// Path is where the metrics are served.
	Path = "/metrics"

	loopback    = "127.0.0.1"
	contentType = "text/plain; version=0.0.4; charset=utf-8"

	requestTimeout = 10 * time.Second
	idleTimeout    = 5 * time.Minute
)

// ParseAddress reads PORT, :PORT or HOST:PORT. Without a host it is loopback, since the metrics
// name every tenant. Port 0 is any free one.
func ParseAddress(text string) (string, error) {
	address := strings.TrimSpace(text)
	if !strings.Contains(address, ":") {
		address = ":" + address
	}

	host, portText, errSplit := net.SplitHostPort(address)
	port, errPort := units.IntBetween(0, 65535)(portText)

	if errSplit != nil || errPort != nil {
		return "", fmt.Errorf(
			"%.60q is not PORT or HOST:PORT; give one such as 9396, or 0.0.0.0:9396 for every network", text)
	}

	return net.JoinHostPort(cmp.Or(host, loopback), fmt.Sprint(port)), nil
}

// Serve answers each scrape with a new snapshot, until ctx ends.
func Serve(ctx context.Context, listener net.Listener, read func() tenants.Snapshot) error {
	routes := http.NewServeMux()
	routes.Handle("GET /{$}", http.RedirectHandler(Path, http.StatusFound))
	routes.HandleFunc("GET "+Path, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("X-Content-Type-Options", "nosniff")

		_ = Write(w, read()) // the scraper has gone, and reports that itself
	})

	server := &http.Server{
		Handler:      routes,
		ReadTimeout:  requestTimeout,
		WriteTimeout: requestTimeout,
		IdleTimeout:  idleTimeout,
	}

	disarm := context.AfterFunc(ctx, func() { server.Close() })
	defer disarm()

	err := server.Serve(listener)

	return cmp.Or(context.Cause(ctx), err)
}
