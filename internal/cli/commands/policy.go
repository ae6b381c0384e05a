package commands

import "quad/internal/cli"

// policyCommands manage and report accounts, limits and shares.
func policyCommands() []cli.Command { return nil }
