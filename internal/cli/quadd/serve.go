package quadd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"quad/internal/agent"
	"quad/internal/cli"
	"quad/internal/daemon"
	"quad/internal/gateway"
	"quad/internal/home"
	"quad/internal/server"
	"quad/internal/site"
	"quad/internal/supervise"
	"quad/internal/version"
)

func controllerCommand(p *cli.Process) *cobra.Command {
	return &cobra.Command{
		Use:   "controller",
		Short: "Run the controller in the foreground",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			dir := home.Own()
			if joined, err := dir.Joined(); err != nil {
				return err
			} else if joined != nil {
				return fmt.Errorf(`this machine has joined the cluster at %s, and so has no controller; run "quadd gateway"`, joined.Address)
			}
			return serve(p, daemon.Daemon{Home: dir}, func(ctx context.Context, log *slog.Logger) error {
				return server.Run(ctx, server.Config{Home: dir, Log: log})
			})
		},
	}
}

func gatewayCommand(p *cli.Process) *cobra.Command {
	return &cobra.Command{
		Use:   "gateway",
		Short: "Run a joined machine's link to the controller in the foreground",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			dir := home.Own()
			return serve(p, daemon.Daemon{Home: dir, Gateway: true}, func(ctx context.Context, log *slog.Logger) error {
				return gateway.Run(ctx, dir, log)
			})
		},
	}
}

func agentCommand(p *cli.Process) *cobra.Command {
	return &cobra.Command{
		Use:   "agent NODE",
		Short: "Run a node's agent in the foreground",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir, name := home.Own(), args[0]
			if err := site.CheckName(name); err != nil {
				return err
			}
			shepherd, err := daemon.Program("quad-shepherd")
			if err != nil {
				return err
			}
			return serve(p, daemon.Daemon{Home: dir, Node: name}, func(ctx context.Context, log *slog.Logger) error {
				return agent.Run(ctx, agent.Config{Home: dir, Node: name, Shepherd: shepherd, Log: log})
			})
		},
	}
}

// serve runs this process as the daemon, until it is told to stop.
func serve(p *cli.Process, d daemon.Daemon, run func(context.Context, *slog.Logger) error) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	if err := supervise.PrepareHome(d.Home, p.Warn); err != nil {
		return err
	}
	lock, err := d.Claim()
	if err != nil {
		return err
	}
	defer lock.Close()
	file, err := d.OpenLog()
	if err != nil {
		return err
	}
	defer file.Close()

	log := slog.New(slog.NewTextHandler(file, nil))
	log.Info("starting", "version", version.Quad, "pid", os.Getpid())
	if err := run(ctx, log); err != nil && !errors.Is(err, context.Canceled) {
		return fmt.Errorf("%s failed: %w", d, err)
	}
	log.Info("stopped")
	return nil
}
