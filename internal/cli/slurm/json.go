package slurm

import (
	"bufio"
	"encoding/json"
	"fmt"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"quad/internal/cli"
	"quad/internal/job"
	"quad/internal/timespec"
	"quad/internal/version"
)

// dataParser names the version of Slurm's JSON shapes that Quad writes.
const dataParser = "v0.0.45"

// CheckJSONVersion vets the value of --json. Every version from v0.0.40 on has
// the same shapes for the fields that Quad writes.
func CheckJSONVersion(value string) error {
	name, _, _ := strings.Cut(strings.TrimPrefix(value, "data_parser/"), "+")
	if value == "" || name == "latest" || (len(name) == len(dataParser) && name >= "v0.0.40" && name <= dataParser) {
		return nil
	}
	return fmt.Errorf("%.40q is not a version of the JSON that Quad writes; leave it out, or use v0.0.40 to %s", value, dataParser)
}

// Number is a JSON number that may be unset, as the zero Number is, or infinite.
type Number struct {
	Set      bool  `json:"set"`
	Infinite bool  `json:"infinite"`
	Number   int64 `json:"number"`
}

type integer interface {
	~int | ~int32 | ~int64 | ~uint32 | ~uint64
}

// Set is the Number n.
func Set[N integer](n N) Number { return Number{Set: true, Number: int64(n)} }

// Optional is the Number n, which is unset when n is zero.
func Optional[N integer](n N) Number { return Number{Set: n != 0, Number: int64(n)} }

// Minutes is a time limit, given in seconds, as a Number. Zero is unset.
func Minutes(seconds int64) Number {
	if seconds == timespec.Unlimited {
		return Number{Infinite: true}
	}
	return Optional(seconds / timespec.Minute)
}

// ExitJSON is how a script ended, in the shape that --json gives it.
type ExitJSON struct {
	Status     []string `json:"status"`
	ReturnCode Number   `json:"return_code"`
	Signal     struct {
		ID   Number `json:"id"`
		Name string `json:"name"`
	} `json:"signal"`
}

// NewExitJSON describes a result. A nil one counts as success, as in Slurm.
func NewExitJSON(r *job.Result) ExitJSON {
	exit := ExitJSON{Status: []string{"SUCCESS"}, ReturnCode: Set(r.GetExitCode())}
	if signal := r.GetSignal(); signal != 0 {
		exit.Status[0], exit.ReturnCode = "SIGNALED", Number{}
		exit.Signal.ID, exit.Signal.Name = Set(signal), strings.TrimPrefix(unix.SignalName(syscall.Signal(signal)), "SIG")
	} else if r.GetExitCode() != 0 {
		exit.Status[0] = "ERROR"
	}
	return exit
}

// Envelope is what every --json document ends with. Embed it in the document.
type Envelope struct {
	Meta struct {
		Plugin struct {
			Type              string `json:"type"`
			Name              string `json:"name"`
			DataParser        string `json:"data_parser"`
			AccountingStorage string `json:"accounting_storage"`
		} `json:"plugin"`
		Command []string `json:"command"`
		Slurm   struct {
			Version struct {
				Major string `json:"major"`
				Micro string `json:"micro"`
				Minor string `json:"minor"`
			} `json:"version"`
			Release string `json:"release"`
			Cluster string `json:"cluster"`
		} `json:"slurm"`
	} `json:"meta"`
	// Both are always empty: errors and warnings go to standard error.
	Errors   [0]string `json:"errors"`
	Warnings [0]string `json:"warnings"`
}

// NewEnvelope describes the process's command, and the cluster that answered it.
func NewEnvelope(p *cli.Process, cluster string) Envelope {
	var e Envelope
	e.Meta.Plugin.DataParser, e.Meta.Plugin.AccountingStorage = "data_parser/"+dataParser, "accounting_storage/slurmdbd"
	e.Meta.Command = append([]string{p.Name}, p.Args...)
	e.Meta.Slurm.Release, e.Meta.Slurm.Cluster = version.Slurm, cluster
	parts, v := strings.Split(version.Slurm, "."), &e.Meta.Slurm.Version
	v.Major, v.Minor, v.Micro = parts[0], strings.TrimPrefix(parts[1], "0"), parts[2]
	return e
}

// WriteJSON prints a document, which is a struct that embeds an Envelope.
func WriteJSON[Document any](p *cli.Process, document Document) error {
	encoder := json.NewEncoder(p.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

// WriteList prints the document that has one list of items, under a key. It
// encodes an item at a time, so that a long list is never held as text.
func WriteList[Item any](p *cli.Process, key string, items []Item, cluster string, now int64) error {
	out := bufio.NewWriter(p.Stdout)
	fmt.Fprintf(out, "{\n  %q: [", key)
	for i := range items {
		text, err := json.MarshalIndent(&items[i], "    ", "  ")
		if err != nil {
			return err
		}
		if i > 0 {
			fmt.Fprint(out, ",")
		}
		fmt.Fprintf(out, "\n    %s", text)
	}
	rest, err := json.MarshalIndent(struct {
		LastUpdate Number `json:"last_update"`
		Envelope
	}{Set(now), NewEnvelope(p, cluster)}, "", "  ")
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\n  ],%s\n", rest[len("{"):])
	return out.Flush()
}
