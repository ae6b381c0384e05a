package commands

import (
	"quad/internal/cli"
	"quad/internal/cli/slurm/sacctmgr"
	"quad/internal/cli/slurm/sdiag"
	"quad/internal/cli/slurm/sprio"
	"quad/internal/cli/slurm/sreport"
	"quad/internal/cli/slurm/sshare"
)

// policyCommands manage and report accounts, limits and shares.
func policyCommands() []cli.Command {
	return []cli.Command{sacctmgr.Command, sshare.Command, sprio.Command, sreport.Command, sdiag.Command}
}
