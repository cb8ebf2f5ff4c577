package rendezvous

// This file is PMI's name service, through which MPI_Publish_name and MPI_Lookup_name pass the name of a port.
// Each function returns its reply.

import (
	"context"
	"errors"
	"fmt"
)

const (
	nameSuccess  = "rc=0 msg=success"
	nameNotFound = "rc=1 msg=service_not_found"
)

func (p *PMI) publish(ctx context.Context, service, port string) (string, error) {
	earlier, err := p.portOf(ctx, service)
	if err != nil || earlier != "" {
		return "publish_result rc=1 msg=service_already_published", err
	}

	return "publish_result " + nameSuccess, p.setPort(ctx, service, port)
}

func (p *PMI) lookUp(ctx context.Context, service string) (string, error) {
	port, err := p.portOf(ctx, service)
	if port == "" {
		return "lookup_result " + nameNotFound, err
	}

	return "lookup_result " + nameSuccess + " port=" + port, nil
}

func (p *PMI) unpublish(ctx context.Context, service string) (string, error) {
	port, err := p.portOf(ctx, service)
	if port == "" {
		return "unpublish_result " + nameNotFound, err
	}

	return "unpublish_result " + nameSuccess, p.setPort(ctx, service, "")
}

// serviceKey has a blank in it, which no key of a rank's can have.
func serviceKey(service string) string { return "service " + service }

// portOf returns a service's port, or "" if it has none.
func (p *PMI) portOf(ctx context.Context, service string) (string, error) {
	nodes, err := p.otherNodes(ctx)
	if nodes == nil {
		p.mu.Lock()
		defer p.mu.Unlock()

		return p.values[serviceKey(service)], err
	}

	// With no time to wait, the store answers at once.
	ctx, cancel := context.WithTimeout(ctx, 0)
	defer cancel()

	port, err := nodes.Get(ctx, serviceKey(service))
	if _, isAbsent := errors.AsType[*TimeoutError](err); err != nil && !isAbsent {
		return "", fmt.Errorf("could not look up a name for MPI: %w", err)
	}

	return string(port), nil
}

func (p *PMI) setPort(ctx context.Context, service, port string) error {
	nodes, err := p.otherNodes(ctx)
	if nodes == nil {
		p.mu.Lock()
		defer p.mu.Unlock()

		p.values[serviceKey(service)] = port

		return err
	}

	if err := nodes.Set(ctx, serviceKey(service), []byte(port)); err != nil {
		return fmt.Errorf("could not publish a name for MPI: %w", err)
	}

	return nil
}
