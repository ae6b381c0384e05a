package quadd

import (
	"context"
	"fmt"
	"os"
	"text/tabwriter"

	"quad/internal/cli"
	"quad/internal/cli/admin"
	"quad/internal/doctor"
	"quad/internal/home"
	"quad/internal/login"
	"quad/internal/resource"
)

func examine(p *cli.Process, options admin.DoctorOptions) (err error) {
	report := doctor.Examine(context.Background(), home.Find(), options.Users)
	if options.JSON {
		err = admin.WriteJSON(p.Stdout, report)
	} else {
		table := tabwriter.NewWriter(p.Stdout, 0, 0, 2, ' ', 0)
		for _, f := range report.Findings {
			fmt.Fprintf(table, "%s\t%s\t%s\n", f.Verdict, f.Check, cli.Printable(f.Text))
		}
		err = table.Flush()
	}
	if err == nil && !report.Healthy {
		return cli.Exit(1)
	}
	return err
}

func capUsers(p *cli.Process, options admin.CapOptions) error {
	memory, err := resource.ParseMemory(options.Memory)
	if err != nil {
		return fmt.Errorf("--memory: %w", err)
	}
	files, err := login.Caps{CPUs: options.CPUs, Memory: memory, Processes: options.Processes}.DropIns()
	if err != nil {
		return err
	}
	if !options.Print {
		if err := login.Install(files); err != nil {
			return err
		}
	}
	for _, file := range files {
		fmt.Fprintf(p.Stdout, "# %s\n%s\n", file.Path, file.Text)
	}
	return nil
}

func pam(p *cli.Process, options admin.PAMOptions) error {
	// The login's environment may be the user's to set, so it does not name the folder.
	err := login.Admit(home.Dir(options.Home), login.Request{Stage: p.Getenv("PAM_TYPE"), User: p.Getenv("PAM_USER"), Process: os.Getppid()})
	if err != nil {
		fmt.Fprintln(p.Stdout, cli.Printable(err.Error())) // which pam_exec shows to the user
		return cli.Exit(1)
	}
	return nil
}
