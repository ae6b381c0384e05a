package sinfo

import (
	"fmt"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/describe"
	"quad/internal/timespec"
)

func (s *settings) writeReservations(p *cli.Process, cluster *api.Cluster) error {
	records, err := slurm.Records(p)
	if err != nil {
		return err
	}
	list := describe.Reservations(records, cluster.Nodes)
	if s.JSON {
		return describe.WriteReservations(p, list, cluster)
	}
	if len(list) == 0 {
		_, err := fmt.Fprintln(p.Stdout, "No reservations in the system")
		return err
	}
	clock, width := slurm.NewClock(p, records.Now), len("RESV_NAME")
	for _, r := range list {
		width = max(width, len(r.Name))
	}
	const layout = "%-*s  %8s  %19s  %19s  %11s  %s\n"
	if !s.NoHeader {
		fmt.Fprintf(p.Stdout, layout, width, "RESV_NAME", "STATE", "START_TIME", "END_TIME", "DURATION", "NODELIST")
	}
	for _, r := range list {
		_, err = fmt.Fprintf(p.Stdout, layout, width, r.Name, r.State, clock.Format(r.From, ""), clock.Format(r.Until, ""), timespec.Long(r.Until-r.From), r.NodeList())
	}
	return err
}
