// Package server is the controller's process: it opens the store, runs the
// controller, and serves one table of routes on two sockets.
package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"

	"golang.org/x/sync/errgroup"

	"quad/internal/account"
	"quad/internal/auth"
	"quad/internal/controller"
	"quad/internal/home"
	"quad/internal/site"
	"quad/internal/store"
	"quad/internal/wire"
)

// Config says which cluster to serve. The caller makes sure that no other
// process serves it.
type Config struct {
	Home home.Dir
	Log  *slog.Logger
}

// server is what both transports share.
type server struct {
	gate   *auth.Gate
	routes map[string]*route
	log    *slog.Logger
}

// Run serves until ctx ends. It leaves the sockets in place, so that commands
// wait for the next controller.
func Run(ctx context.Context, config Config) error {
	st, err := store.Open(ctx, config.Home.Store())
	if err != nil {
		return err
	}
	defer st.Close()
	accounts := account.NewDirectory()
	c, err := controller.New(ctx, controller.Config{
		Home: config.Home, Store: st, Accounts: accounts, Log: config.Log,
		LoadSettings: func() (*site.Settings, error) { return site.Load(config.Home.Settings()) },
	})
	if err != nil {
		return err
	}
	s := &server{gate: &auth.Gate{Owner: uint32(os.Geteuid()), Accounts: accounts, Settings: c.Settings}, routes: routesOf(c), log: config.Log}

	web, err := listen(config.Home.APISocket())
	if err != nil {
		return err
	}
	defer web.Close()
	frames, err := listen(config.Home.Socket())
	if err != nil {
		return err
	}
	defer frames.Close()
	config.Log.Info("serving", "cluster", c.Settings().Cluster, "socket", config.Home.Socket())

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.Run(ctx) })
	group.Go(func() error { return s.serveFrames(ctx, frames) })
	group.Go(func() error { return s.serveConnect(ctx, web) })
	return group.Wait()
}

// listen makes a socket for every user if root serves, and else for the owner.
func listen(path string) (net.Listener, error) {
	mode := os.FileMode(0o600)
	if os.Geteuid() == 0 {
		mode = 0o666
	}
	file, err := wire.Listen(path, mode)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	listener, err := net.FileListener(file)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", path, err)
	}
	return listener, nil
}
