package slurm

import (
	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/client"
	"quad/internal/refusal"
)

// Records reads the cluster's workspaces, users, QOS, reservations, licences and condos.
func Records(p *cli.Process) (*api.Records, error) {
	return client.Call(p.Client(), api.GetRecords, &api.GetRecordsRequest{})
}

// EditRecords has edit change the records in place, and stores them all or not
// at all. Whenever someone else's change gets in first, it begins again.
func EditRecords(p *cli.Process, edit func(*api.Records, *api.ChangeRecordsRequest) error) error {
	for {
		records, err := Records(p)
		if err != nil {
			return err
		}
		request := &api.ChangeRecordsRequest{Key: client.NewKey(), Version: records.Version, Records: records.Records}
		if err = edit(records, request); err == nil {
			_, err = client.Call(p.Client(), api.ChangeRecords, request)
		}
		if !refusal.Is(err, refusal.Code_Conflict) {
			return err
		}
	}
}
