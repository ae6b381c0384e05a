package controller

import (
	"context"
	"errors"
	"sync"

	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/refusal"
	"quad/internal/wire"
)

// ordersBytes is the size at which launches go on in another message.
const ordersBytes = wire.MaxFrame / 4

// agentLink queues orders for one connected agent, so that a slow node never
// holds up the loop.
type agentLink struct {
	close func()
	ready chan struct{}

	mu     sync.Mutex
	queued []*api.Orders
}

func (l *agentLink) push(orders *api.Orders) {
	l.mu.Lock()
	l.queued = append(l.queued, orders)
	l.mu.Unlock()
	signal(l.ready)
}

func (l *agentLink) take() []*api.Orders {
	l.mu.Lock()
	defer l.mu.Unlock()
	queued := l.queued
	l.queued = nil
	return queued
}

// sendOrders passes committed orders on. Those for a node that is away are
// dropped: the core works them out again from its next hello.
func (c *Controller) sendOrders(byNode map[string]*api.Orders) {
	for name, orders := range byNode {
		if link := c.agents[name]; link != nil {
			link.push(orders)
		}
	}
}

// Attend serves a node's agent until either side ends the stream. A second agent
// for the same node replaces the first.
func (c *Controller) Attend(ctx context.Context, _ cluster.Caller, receive func() (*api.Report, error), send func(*api.Orders) error) error {
	hello, err := receive()
	if err != nil {
		return err
	}
	if hello.Hello == nil {
		return refusal.New(refusal.Code_Invalid, "an agent's first report must be a hello")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	name := hello.Hello.Node
	link := &agentLink{ready: make(chan struct{}, 1), close: func() { cancel(errReplaced) }}
	// ifCurrent is work that is passed over once the link has been replaced.
	ifCurrent := func(work func()) *task {
		return &task{writes: true, work: func() error {
			if c.agents[name] == link {
				work()
			}
			return nil
		}}
	}
	if err := c.write(func() error { return c.greet(hello, link) }); err != nil {
		return err
	}
	c.Log.Info("node connected", "node", name)
	defer c.post(ifCurrent(func() {
		c.Log.Warn("node disconnected", "node", name)
		delete(c.agents, name)
		c.core.Disconnect(name)
	}))

	go func() {
		for {
			report, err := receive()
			if err != nil {
				cancel(err)
				return
			}
			c.post(ifCurrent(func() { c.core.Hear(name, report) }))
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-link.ready:
		}
		for _, orders := range link.take() {
			if err := c.deliver(ctx, orders, send); err != nil {
				return err
			}
		}
	}
}

var errReplaced = errors.New("the node must say hello again")

func (c *Controller) greet(hello *api.Report, link *agentLink) error {
	if err := c.core.Greet(hello); err != nil {
		return err
	}
	if old := c.agents[hello.Hello.Node]; old != nil {
		old.close()
	}
	c.agents[hello.Hello.Node] = link
	return nil
}

// deliver sends orders with the blobs that their launches need, in as many
// messages as that takes.
func (c *Controller) deliver(ctx context.Context, orders *api.Orders, send func(*api.Orders) error) error {
	part, size, included := &api.Orders{Site: orders.Site}, 0, map[string]bool{}
	for _, j := range orders.Launches {
		if size >= ordersBytes {
			if err := send(part); err != nil {
				return err
			}
			part, size, included = &api.Orders{}, 0, map[string]bool{}
		}
		for _, digest := range [...][]byte{j.Spec.Launch.Script, j.Spec.Launch.Environment} {
			if included[string(digest)] {
				continue
			}
			blob, err := c.blobs.get(ctx, digest)
			if err != nil {
				return err
			}
			included[string(digest)] = true
			part.Blobs, size = append(part.Blobs, blob), size+len(blob.Data)
		}
		part.Launches, size = append(part.Launches, j), size+j.SizeVT()
	}
	part.Holds, part.Steps = orders.Holds, orders.Steps
	part.Controls, part.Signals, part.Acknowledged = orders.Controls, orders.Signals, orders.Acknowledged
	return send(part)
}
