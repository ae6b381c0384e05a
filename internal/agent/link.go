package agent

import (
	"cmp"
	"context"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/api"
	"quad/internal/hardware"
	"quad/internal/node"
	"quad/internal/version"
	"quad/internal/wire"
)

const (
	shortestRedial = 5 * time.Millisecond
	longestRedial  = 500 * time.Millisecond
	loadInterval   = 15 * time.Second
)

// dialer opens a stream to the controller.
type dialer func() (*wire.Conn, error)

func (a *agent) dialLocal() (*wire.Conn, error) {
	socket, err := dialSocket(a.Home.Socket())
	if err != nil {
		return nil, err
	}
	conn := wire.NewConn(socket)
	conn.Call(string(api.Attend))
	return conn, nil
}

func dialSocket(path string) (net.Conn, error) {
	file, err := wire.Dial(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FileConn(file)
}

// attend keeps a stream to the controller open until ctx is cancelled.
func (a *agent) attend(ctx context.Context, dial dialer) {
	var logged string
	for delay := time.Duration(0); pause(ctx, delay); delay = min(max(2*delay, shortestRedial), longestRedial) {
		conn, err := dial()
		if err == nil {
			err = a.converse(ctx, conn, func() {
				a.Log.Info("connected to the controller")
				delay, logged = 0, ""
			})
		}
		if ctx.Err() == nil && err.Error() != logged {
			a.Log.Warn("the controller is out of reach; trying again", "cause", err)
			logged = err.Error()
		}
	}
}

// converse says hello, and obeys orders until the stream fails. It calls
// welcomed when the first arrive.
func (a *agent) converse(ctx context.Context, conn *wire.Conn, welcomed func()) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	reports, load := newOutbox[api.Report](&a.mu), hardware.Load()
	go deliver(reports, conn, nil)

	a.mu.Lock()
	a.reports = reports
	report := reports.draft()
	report.Hello, report.Load = &api.Hello{Node: a.Node, Agent: a.description}, load
	var jobsEnded []*api.Ended
	for _, r := range a.runs {
		switch {
		case r.reported && r.isStep():
			report.Ended = append(report.Ended, r.ended)
		case r.reported:
			jobsEnded = append(jobsEnded, r.ended)
			if r.fault != "" {
				report.Health = &api.Health{Fault: r.fault}
			}
		case !r.isStep():
			report.Hello.Running = append(report.Hello.Running, r.id)
		}
	}
	report.Ended, report.Health, a.unsaid = append(report.Ended, jobsEnded...), cmp.Or(report.Health, a.unsaid), nil
	reports.flush()
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.reports = nil
		reports.close()
	}()

	for first := true; ; first = false {
		var orders api.Orders
		if err := conn.Receive(&orders); err != nil {
			return err
		}
		if first {
			welcomed()
		}
		a.obey(&orders)
	}
}

// reportLoad says how busy the machine is, now and then, until ctx is cancelled.
func (a *agent) reportLoad(ctx context.Context) {
	for pause(ctx, loadInterval) {
		load := hardware.Load()
		a.mu.Lock()
		if a.reports != nil {
			a.reports.draft().Load = load
			a.reports.flush()
		}
		a.mu.Unlock()
	}
}

func describe(incarnation, isolation string, detected *node.Hardware) (*node.Agent, error) {
	hostname, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return nil, err
	}
	var uptime unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime); err != nil {
		return nil, err
	}
	text := func(field [65]byte) string { return unix.ByteSliceToString(field[:]) }
	now := time.Now()
	return &node.Agent{
		Incarnation: incarnation, Isolation: isolation, Detected: detected, Version: version.Quad,
		Hostname: hostname, Arch: text(system.Machine), Os: text(system.Sysname) + " " + text(system.Release) + " " + text(system.Version),
		BootedAt: now.Add(-time.Duration(uptime.Nano())).Unix(), StartedAt: now.Unix(),
	}, nil
}
