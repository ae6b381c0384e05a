package scontrol

import (
	"fmt"
	"slices"
	"strings"

	"quad/internal/api"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/describe"
	"quad/internal/timespec"
)

func showReservations(s *session, name string) error {
	cluster, err := s.cluster(&api.GetClusterRequest{Nodes: true})
	if err != nil {
		return err
	}
	records, err := slurm.Records(s.Process)
	if err != nil {
		return err
	}
	list := describe.Reservations(records, cluster.Nodes)
	if list = slices.DeleteFunc(list, func(r describe.Reservation) bool { return name != "" && r.Name != name }); name != "" && len(list) == 0 {
		return noReservation(name)
	}
	if s.json {
		return describe.WriteReservations(s.Process, list, cluster)
	}
	clock := slurm.NewClock(s.Process, records.Now)
	return writeRecords(s, list, "reservations", func(d describe.Reservation) (r record) {
		r.add("ReservationName=%s StartTime=%s EndTime=%s Duration=%s", d.Name, clock.Format(d.From, ""), clock.Format(d.Until, ""), timespec.Long(d.Until-d.From))
		r.add("Nodes=%s NodeCnt=%d CoreCnt=%d Features=(null) PartitionName=%s Flags=%s",
			d.NodeList(), len(d.Nodes), d.CPUs, slurm.OrNull(d.Partition), strings.Join(d.Flags(), ","))
		r.add("TRES=cpu=%d", d.CPUs)
		r.add("Users=%s Groups=(null) Accounts=%s Licenses=(null) State=%s BurstBuffer=(null)",
			slurm.OrNull(strings.Join(d.Users, ",")), slurm.OrNull(strings.Join(d.Workspaces, ",")), d.State)
		r.add("MaxStartDelay=(null)")
		r.addIfSet("Comment", d.Comment)
		return r
	})
}

func noReservation(name string) error {
	return fmt.Errorf(`Reservation %.40s not found; "sinfo -T" lists those that there are`, name)
}

type license struct {
	Name     string `json:"LicenseName"`
	Total    uint32 `json:"Total"`
	Used     uint32 `json:"Used"`
	Free     uint32 `json:"Free"`
	Remote   bool   `json:"Remote"`
	Reserved uint32 `json:"Reserved"`
}

func showLicenses(s *session, name string) error {
	records, err := slurm.Records(s.Process)
	if err != nil {
		return err
	}
	list := []license{}
	for _, l := range records.Records.GetLicenses() {
		if used := records.LicensesInUse[l.Name]; name == "" || name == l.Name {
			list = append(list, license{Name: l.Name, Total: l.Count, Used: used, Free: l.Count - min(used, l.Count)})
		}
	}
	switch {
	case len(list) == 0 && name != "":
		return fmt.Errorf("License %.40s not found; the settings file declares those that there are", name)
	case s.json:
		return slurm.WriteList(s.Process, "licenses", list, records.Cluster, records.Now)
	case len(list) == 0:
		s.remark("No licenses configured in Slurm.")
	}
	between := "\n    "
	if s.oneLine {
		between = " "
	}
	for _, l := range list {
		_, err = fmt.Fprintf(s.Stdout, "LicenseName=%s%sTotal=%d Used=%d Free=%d Reserved=0 Remote=no\n", l.Name, between, l.Total, l.Used, l.Free)
	}
	return err
}
