package sacctmgr

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/keyword"
)

const dumpPreface = `# The accounts, users and QOS of a cluster. "sacctmgr load FILE" applies them.
# Each line is KIND - 'NAME':KEY=VALUE:..., with the keys of "sacctmgr modify".
# Accounts and users go into the account that the last Parent line named.
`

func dump(s *session, args []string) error {
	c, err := parseClauses(args)
	if err != nil {
		return err
	}
	clusters, rest := extract(c.where, "Name,Cluster")
	files, rest := extract(rest, "File")
	if len(rest) > 0 || len(files) > 1 {
		return errors.New("dump takes a cluster and one file, as in: dump CLUSTER file=accounts.cfg")
	}
	records, err := slurm.Records(s.Process)
	if err != nil {
		return err
	}
	if err := slurm.CheckClusters(strings.Join(clusters, ","), records.Cluster); err != nil {
		return err
	}
	v, err := newView(records, &clauses{})
	if err != nil {
		return err
	}
	path := cmp.Or(strings.Join(files, ""), records.Cluster+".cfg")
	if len(files) == 0 && !s.quiet {
		fmt.Fprintf(s.Stdout, " No filename given, using %s.\n", path)
	}
	return os.WriteFile(path, v.dump(), 0o666)
}

// dumped writes the settings that a T has, as they follow its name in a file.
func dumped[T any](properties []property[T], subject *T) string {
	var text strings.Builder
	for _, p := range properties {
		if p.dump == nil {
			continue
		}
		if value := p.dump(subject); value != "" {
			text.WriteString(":" + keyword.Title(p.name) + "=" + value)
		}
	}
	return text.String()
}

func (v *view) dump() []byte {
	out := bytes.NewBufferString(dumpPreface)
	line := func(kind, name string, settings ...string) {
		fmt.Fprintf(out, "%s - '%s'%s\n", kind, name, strings.Join(settings, ""))
	}
	qos, terms, accounts, users := qosProperties(), termProperties(), accountProperties(), userProperties()
	for _, q := range v.Qos {
		line("QOS", q.Name, dumped(qos, q))
	}
	rows, coordinating := v.rows(), coordinated(v.Records)
	line("Cluster", v.cluster, dumped(terms, rows[0].own()))
	for i, r := range rows {
		children := v.Children(r.account.Id)
		if r.member == nil && len(children)+len(r.account.Members) > 0 {
			line("Parent", r.account.Id)
		} else if r.member != nil {
			coordinator := ""
			if list := coordinating[r.user.Name]; len(list) > 0 {
				coordinator = ":Coordinator='" + strings.Join(list, ",") + "'"
			}
			line("User", r.user.Name, dumped(users, r.user), coordinator, dumped(terms, r.own()))
		}
		if i+1 == len(rows) || rows[i+1].account != r.account {
			for _, child := range children {
				line("Account", child.Id, dumped(accounts, child), dumped(terms, made(&child.Terms)))
			}
		}
	}
	return out.Bytes()
}
