// Package server is the controller's process: it opens the store, runs the
// controller, and serves one table of routes on two sockets and to the
// machines that have joined.
package server

import (
	"context"
	"log/slog"
	"os"

	"golang.org/x/sync/errgroup"

	"quad/internal/account"
	"quad/internal/auth"
	"quad/internal/cluster"
	"quad/internal/controller"
	"quad/internal/fence"
	"quad/internal/home"
	"quad/internal/link"
	"quad/internal/member"
	"quad/internal/notify"
	"quad/internal/store"
)

// Config says which cluster to serve. The caller makes sure that no other
// process serves it.
type Config struct {
	Home home.Dir
	Log  *slog.Logger
}

// server is what the transports share.
type server struct {
	gate   *auth.Gate
	routes map[string]*route
	log    *slog.Logger
}

// Run serves until ctx ends. It leaves the sockets in place, so that commands
// wait for the next controller.
func Run(ctx context.Context, config Config) error { return run(ctx, config, uint32(os.Geteuid())) }

func run(ctx context.Context, config Config, owner uint32) error {
	st, err := store.Open(ctx, config.Home.Store())
	if err != nil {
		return err
	}
	defer st.Close()
	accounts := account.NewDirectory()
	members, err := member.Load(ctx, member.Config{Home: config.Home, Store: st, Accounts: accounts, Log: config.Log})
	if err != nil {
		return err
	}
	c, err := controller.New(ctx, controller.Config{
		Home: config.Home, Store: st, Accounts: accounts, Log: config.Log,
		LoadSettings: members.Settings,
	})
	if err != nil {
		return err
	}
	gate := &auth.Gate{Owner: owner, Accounts: accounts, View: c.View, Member: members.Member}
	s := &server{gate: gate, routes: routesOf(c, members, gate), log: config.Log}

	web, err := link.ListenSocket(config.Home.APISocket())
	if err != nil {
		return err
	}
	defer web.Close()
	frames, err := link.ListenSocket(config.Home.Socket())
	if err != nil {
		return err
	}
	defer frames.Close()
	config.Log.Info("serving", "cluster", c.Settings().Cluster, "socket", config.Home.Socket())

	group, ctx := errgroup.WithContext(ctx)
	notifier, fencer := notify.New(c.View, config.Log), &fence.Fencer{View: c.View, Fenced: c.Fenced, Log: config.Log}
	c.Observe(notifier.Observe)
	c.Observe(func(events []cluster.Event) { fencer.Observe(ctx, events) })
	group.Go(func() error { notifier.Run(ctx); return nil })
	group.Go(func() error { return c.Run(ctx) })
	awaitLinks := members.Start(ctx, c, s.serveStream)
	defer awaitLinks()
	group.Go(func() error { return s.serveFrames(ctx, frames) })
	group.Go(func() error { return s.serveConnect(ctx, web) })
	return group.Wait()
}
