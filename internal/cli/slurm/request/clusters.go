package request

import (
	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/slurm"
	"quad/internal/client"
)

// CheckClusters refuses a -M list that names another cluster, before a command
// changes anything. It calls the controller only when there is a list.
func CheckClusters(p *cli.Process, list string) error {
	if list == "" {
		return nil
	}
	cluster, err := client.Call(p.Client(), api.GetCluster, &api.GetClusterRequest{})
	if err != nil {
		return err
	}
	return slurm.CheckClusters(list, cluster.Name)
}
