package commands

import (
	"quad/internal/cli"
	"quad/internal/cli/slurm/sacctmgr"
)

// policyCommands manage and report accounts, limits and shares.
func policyCommands() []cli.Command { return []cli.Command{sacctmgr.Command} }
