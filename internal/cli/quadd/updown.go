package quadd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"quad/internal/cli"
	"quad/internal/cli/admin"
	"quad/internal/cli/commands"
	"quad/internal/daemon"
	"quad/internal/gateway"
	"quad/internal/home"
	"quad/internal/pki"
	"quad/internal/site"
	"quad/internal/supervise"
)

func ownCluster(p *cli.Process) (*supervise.Cluster, error) {
	self, err := os.Executable()
	return &supervise.Cluster{Home: home.Own(), Program: self, Warn: p.Warn}, err
}

func findLinks() (supervise.Links, error) {
	quad, err := daemon.Program("quad")
	return supervise.Links{Program: quad, Names: commands.Names()}, err
}

func up(p *cli.Process) error {
	links, err := findLinks()
	if err != nil {
		return err
	}
	c, err := ownCluster(p)
	if err != nil {
		return err
	}
	cluster, err := c.Up()
	if err != nil {
		return err
	}
	status := admin.Describe(c.Home, cluster)
	if err := status.Write(p.Stdout); err != nil {
		return err
	}

	supervise.WarnIfHidden(filepath.Dir(links.Program), p.Warn)
	if dir, err := links.Install(c.Home.Links()); err != nil {
		p.Warn(`cannot make the links for the Slurm commands (%v); call them as in "quad sbatch"`, err)
	} else if !links.OnPath() {
		fmt.Fprintf(p.Stdout, "\nQuad's commands, with sbatch and squeue, are in %s. Put them first:\n  export PATH=%s:\"$PATH\"\n", dir, admin.ShellWord(dir))
	}
	if status.Joined != nil {
		return nil
	}
	_, err = fmt.Fprint(p.Stdout, "\nTry a job:\n  quad run -- hostname\n")
	return err
}

func join(p *cli.Process, options admin.JoinOptions) error {
	address, err := site.ParseAddress(options.Address)
	if err != nil {
		return err
	}
	token, err := pki.ParseToken(options.Token)
	if err != nil {
		return err
	}
	c, err := ownCluster(p)
	if err != nil {
		return err
	}
	if err := c.Join(func() error { return gateway.Join(context.Background(), c.Home, address, token, options.Name) }); err != nil {
		return err
	}
	return up(p)
}

func down(p *cli.Process, options admin.DownOptions) error {
	c, err := ownCluster(p)
	if err != nil {
		return err
	}
	fate, outcome := supervise.Refuse, "Quad is down."
	if options.Cancel {
		fate = supervise.Cancel
	} else if options.KeepJobs {
		fate, outcome = supervise.Keep, `Quad is down. Running jobs carry on, and "quad up" finds them again.`
	}
	if err := c.Down(fate); errors.Is(err, supervise.ErrNotUp) {
		if shared := home.Find(); shared != c.Home {
			return fmt.Errorf("you have no cluster running, and only root can stop the one in %s", shared)
		}
		outcome = fmt.Sprintf("Quad is already down in %s.", c.Home)
	} else if err != nil {
		return err
	}
	_, err = fmt.Fprintln(p.Stdout, outcome)
	return err
}

func linkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "link",
		Short: "Make the links sbatch, squeue and the rest beside quad",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			links, err := findLinks()
			if err != nil {
				return err
			}
			return links.MakeBeside()
		},
	}
}
