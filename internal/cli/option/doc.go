package option

import (
	"fmt"
	"io"
	"strings"
)

// Support is how far Quad goes with an option or a field.
type Support int

// An entry is Honoured, accepted with a note as a Hint, or Refused.
const (
	Honoured Support = iota
	Hint
	Refused
)

// Doc describes an option or a field to people.
type Doc struct {
	// Name is how it is written: "-t, --time=TIME".
	Name    string
	Env     string
	Support Support
	// Text is its help, or why it is a hint or refused.
	Text string
}

// Docs describes every option of the table.
func (t Table[T]) Docs() []Doc {
	docs := make([]Doc, len(t))
	for i, o := range t {
		docs[i] = Doc{Name: o.usage(), Env: o.Env, Text: o.Help}
		if o.Refuse != "" {
			docs[i].Support, docs[i].Text = Refused, o.Refuse
		} else if o.Note != "" {
			docs[i].Support, docs[i].Text = Hint, o.Note
		}
	}
	return docs
}

func (o *Option[T]) usage() string {
	var names []string
	if o.Short != 0 {
		names = append(names, "-"+string(o.Short))
	}
	if o.Long != "" {
		names = append(names, "--"+o.Long)
	}
	switch text := strings.Join(names, ", "); {
	case o.Arg == "":
		return text
	case o.Optional:
		return text + "[=" + o.Arg + "]"
	default:
		return text + "=" + o.Arg
	}
}

// WriteHelp lists the entries that are honoured, one to a line.
func WriteHelp(w io.Writer, docs []Doc) {
	for _, d := range docs {
		if d.Support == Honoured {
			if strings.HasPrefix(d.Name, "--") {
				d.Name = "    " + d.Name
			}
			fmt.Fprintf(w, "  %-32s %s\n", d.Name, d.Text)
		}
	}
}
