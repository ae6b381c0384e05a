// Package sacctmgr is Slurm's sacctmgr: it shows and changes accounts, users,
// associations and qualities of service. An account is a workspace, and an
// association is a workspace or one of its members.
//
// A change reads all the records, edits them as a draft, and sends them back,
// so it takes effect whole or not at all.
package sacctmgr

import (
	"bufio"
	"errors"
	"fmt"
	"slices"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/grid"
	"quad/internal/cli/slurm/keyword"
	"quad/internal/client"
	"quad/internal/version"
)

// Command is sacctmgr.
var Command = cli.Command{Name: "sacctmgr", Summary: "Show and change accounts, users, QOS and their limits", Run: run, Reference: reference}

func reference() []cli.Section {
	return []cli.Section{
		{Title: "Options", Entries: syntax().Options.Docs()},
		{Title: "Commands", Entries: commands().Docs()},
		{Title: "Entities", Entries: entities().Docs()},
		{Title: "Words that shape a listing", Entries: switches().Docs()},
		{Title: "Keys of an account", Entries: keys(accountProperties()).Docs()},
		{Title: "Keys of a user", Entries: keys(userProperties()).Docs()},
		{Title: "Keys of an association, which an account, a user or the cluster takes", Entries: keys(termProperties()).Docs()},
		{Title: "Keys of a QOS", Entries: keys(qosProperties()).Docs()},
	}
}

const usage = `Usage: sacctmgr [OPTION...] [COMMAND]

Shows and changes accounts, users and qualities of service. With no command,
reads commands from standard input. "sacctmgr help" lists them, and every key.

  sacctmgr add account optics Parent=science Fairshare=20 GrpTRES=cpu=64
  sacctmgr add user ada Account=optics
  sacctmgr modify user where name=ada set MaxJobs=10
  sacctmgr show assoc tree format=Account,User,Share,GrpTRES,QOS`

// session is the process, with the settings that its commands share.
type session struct {
	*cli.Process
	style                      grid.Style
	immediate, quiet, readOnly bool
	associations               bool
	input                      *bufio.Scanner
}

func syntax() *slurm.Syntax[session] {
	const parsable = "use --parsable2 with format="
	return &slurm.Syntax[session]{Usage: usage, Options: option.Embed(option.Table[session]{
		{Long: "immediate", Short: 'i', Help: "make changes without asking", Set: slurm.Flag(func(s *session) *bool { return &s.immediate })},
		{Long: "quiet", Short: 'Q', Help: "do not describe changes", Set: slurm.Flag(func(s *session) *bool { return &s.quiet })},
		{Long: "verbose", Short: 'v', Help: "describe changes, as is the default", Set: func(s *session, _ string) error { s.quiet = false; return nil }},
		{Long: "readonly", Short: 'r', Help: "refuse every change", Set: slurm.Flag(func(s *session) *bool { return &s.readOnly })},
		{Long: "associations", Short: 's', Help: "show accounts and users with their associations", Set: slurm.Flag(func(s *session) *bool { return &s.associations })},
		{Long: "json", Arg: "VERSION", Optional: true, Refuse: parsable},
		{Long: "yaml", Arg: "VERSION", Optional: true, Refuse: parsable},
	}, grid.Options(), func(s *session) *grid.Style { return &s.style })}
}

// action carries out a command, given the words after its name.
type action func(s *session, args []string) error

func commands() keyword.Vocabulary[action] {
	return slices.Concat(keyword.Vocabulary[action]{
		{Name: "show,list", Args: "ENTITY [NAMES] [KEY=VALUE...] [format=FIELDS]", Help: "list those that match", Meaning: show},
		{Name: "add,create", Args: "ENTITY NAMES [KEY=VALUE...]", Help: "add accounts, users, QOS or coordinators",
			Meaning: changing("add", "Nothing new added.", func(e entity) edit { return e.add })},
		{Name: "modify,update", Args: "ENTITY [where] KEY=VALUE... set KEY=VALUE...", Help: "change those that match; -1 clears a limit",
			Meaning: changing("modify", "Nothing modified", func(e entity) edit { return e.modify })},
		{Name: "delete,remove", Args: "ENTITY [where] KEY=VALUE...", Help: "delete those that match",
			Meaning: changing("delete", "Nothing deleted", func(e entity) edit { return e.remove })},
		{Name: "dump", Args: "[CLUSTER] [file=FILE]", Help: "save the tree and the QOS in Slurm's format", Meaning: dump},
		{Name: "load", Args: "[file=]FILE [cluster=NAME] [clean]", Help: "apply such a file as one change; clean drops what it lacks", Meaning: load},
		{Name: "version", Help: "show the version of Slurm that Quad answers as", Meaning: func(s *session, _ []string) error {
			_, err := fmt.Fprintln(s.Stdout, "slurm", version.Slurm)
			return err
		}},
		{Name: "help", Help: "list the commands and keys", Meaning: func(s *session, _ []string) error {
			keyword.WriteHelp(s.Process, usage, reference())
			return nil
		}},
		{Name: "exit,quit", Help: "stop reading commands", Meaning: func(*session, []string) error { return keyword.ErrQuit }},
	},
		keyword.Refuse[action]("ping reconfigure shutdown", "the controller keeps the accounts, so there is no database daemon; use scontrol"),
		keyword.Refuse[action]("archive", "history stays in the controller's store; export it with sacct"),
		keyword.Refuse[action]("rollup", "reports are worked out from the jobs whenever they are asked for"),
		keyword.Refuse[action]("clear", `use "sdiag --reset"`),
	)
}

// edit applies a command's clauses to a draft.
type edit func(*draft, *clauses) error

// entity is what the commands do with one kind of thing; nil where they do nothing.
type entity struct {
	show                func(*session, *api.Records, *clauses) error
	add, modify, remove edit
}

func entities() keyword.Vocabulary[entity] {
	return slices.Concat(keyword.Vocabulary[entity]{
		{Name: "accounts,acct", Help: "workspaces, which form a tree", Meaning: entity{showAccounts, addAccounts, modifyAccounts, deleteAccounts}},
		{Name: "associations", Help: "each account, and each user in an account; only shown", Meaning: entity{show: showAssociations}},
		{Name: "users", Help: "people", Meaning: entity{showUsers, addUsers, modifyUsers, deleteUsers}},
		{Name: "qos", Help: "qualities of service", Meaning: entity{showQOS, addQOS, modifyQOS, deleteQOS}},
		{Name: "clusters", Help: "this cluster, whose limits are the root account's", Meaning: entity{show: showCluster, add: addCluster, modify: modifyCluster}},
		{Name: "coordinators", Help: "recorded for each account, and given no powers", Meaning: entity{add: addCoordinators, remove: deleteCoordinators}},
		{Name: "tres", Help: "the resources that limits may name; only shown", Meaning: entity{show: showTRES}},
	},
		keyword.Refuse[entity]("configuration", `use "scontrol show config"`),
		keyword.Refuse[entity]("reservations", `use "scontrol show reservation"`),
		keyword.Refuse[entity]("resources", `declare licences in the settings file, and see "scontrol show licenses"`),
		keyword.Refuse[entity]("events", `"sinfo -R" says why nodes are out of service`),
		keyword.Refuse[entity]("jobs", "use sacct, or scontrol update"),
		keyword.Refuse[entity]("stats", "use sdiag"),
		keyword.Refuse[entity]("problems runawayjobs", "jobs and accounts are in one store, and cannot disagree"),
		keyword.Refuse[entity]("transactions txn", `changes are not logged; keep the files of "sacctmgr dump"`),
		keyword.Refuse[entity]("wckeys", "a job may name any key, so none is declared"),
		keyword.Refuse[entity]("federations instances", "Quad has no such thing"),
	)
}

func run(p *cli.Process) error {
	s := &session{Process: p, input: bufio.NewScanner(p.Stdin)}
	words, err := syntax().Parse(p, s)
	if err != nil {
		return err
	}
	return keyword.Converse(p, words, s.input, func(words []string) error {
		do, err := commands().Find(words[0], "keyword")
		if err != nil {
			return err
		}
		return do(s, words[1:])
	})
}

// subject reads the entity that a command acts on, and what follows it.
func subject(verb string, args []string) (entity, *clauses, error) {
	if len(args) == 0 {
		return entity{}, nil, fmt.Errorf("say what to %s: account, user or qos, for example", verb)
	}
	e, err := entities().Find(args[0], "entity")
	if err != nil {
		return e, nil, err
	}
	c, err := parseClauses(args[1:])
	if err == nil && len(c.set) > 0 && verb != "modify" {
		err = fmt.Errorf(`%s takes no "set"; leave the word out, or use modify`, verb)
	} else if err == nil && len(c.set) == 0 && verb == "modify" {
		err = fmt.Errorf(`say what to change after "set", as in: modify %s NAME set KEY=VALUE`, args[0])
	}
	return e, c, err
}

func show(s *session, args []string) error {
	e, c, err := subject("show", args)
	if err != nil {
		return err
	}
	if e.show == nil {
		return fmt.Errorf(`cannot show %s; use "show account withcoord"`, args[0])
	}
	records, err := slurm.Records(s.Process)
	if err != nil {
		return err
	}
	c.withAssociations = c.withAssociations || s.associations
	return e.show(s, records, c)
}

// changing makes the command of a verb that changes records.
func changing(verb, nothing string, pick func(entity) edit) action {
	return func(s *session, args []string) error {
		e, c, err := subject(verb, args)
		switch {
		case err != nil:
			return err
		case pick(e) == nil:
			return fmt.Errorf("cannot %s %s; %[1]s an account, a user or a qos", verb, args[0])
		case verb == "delete" && len(c.where) == 0:
			return fmt.Errorf("name what to delete, as in: delete %s NAME", args[0])
		}
		return s.change(nothing, func(d *draft) error { return pick(e)(d, c) })
	}
}

// change edits a draft and commits it, once the user has agreed. If the edit
// has nothing to tell, it prints the words for that, which tools look for, and fails.
func (s *session) change(nothing string, edit func(*draft) error) error {
	if s.readOnly {
		return errors.New("--readonly forbids changes; leave it out to make one")
	}
	var d *draft
	err := slurm.EditRecords(s.Process, func(records *api.Records, request *api.ChangeRecordsRequest) error {
		d = newDraft(records, request)
		if err := edit(d); err != nil {
			return err
		}
		if d.story.Len() == 0 {
			fmt.Fprintln(s.Stdout, "", nothing)
			return cli.Exit(1)
		}
		if s.immediate {
			return nil
		}
		return s.confirm(d)
	})
	if err != nil {
		return err
	}
	if s.immediate && !s.quiet {
		fmt.Fprint(s.Stdout, d.story.String())
	}
	if d.warning != "" && !s.quiet {
		s.Warn("%s", d.warning)
	}
	return nil
}

// confirm asks whether to commit a draft that the controller would accept.
func (s *session) confirm(d *draft) error {
	trial := *d.request
	trial.Key, trial.TestOnly = client.NewKey(), true
	if _, err := client.Call(s.Client(), api.ChangeRecords, &trial); err != nil {
		return err
	}
	fmt.Fprint(s.Stdout, d.story.String(), "Would you like to commit changes? (N/y): ")
	if s.input.Scan() && keyword.Abbreviates(s.input.Text(), "yes") {
		return nil
	}
	fmt.Fprintln(s.Stdout, "\n Changes Discarded")
	return cli.Exit(0)
}
