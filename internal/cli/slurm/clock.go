package slurm

import (
	"time"

	"github.com/ncruces/go-strftime"

	"quad/internal/cli"
	"quad/internal/timespec"
)

// Clock writes instants as SLURM_TIME_FORMAT asks.
type Clock struct {
	// Now is the controller's time.
	Now    int64
	format string
}

// NewClock reads the process's SLURM_TIME_FORMAT.
func NewClock(p *cli.Process, now int64) Clock {
	return Clock{Now: now, format: p.Getenv("SLURM_TIME_FORMAT")}
}

// Format writes an instant, or the word for none when it is zero.
func (c Clock) Format(instant int64, none string) string {
	switch {
	case instant == 0:
		return none
	case c.format == "" || c.format == "standard":
		return timespec.Format(instant)
	case c.format == "relative":
		return c.relative(time.Unix(instant, 0))
	}
	return strftime.Format(c.format, time.Unix(instant, 0))
}

// relative leaves out as much of the date as is plain from today's.
func (c Clock) relative(t time.Time) string {
	dayOf := func(t time.Time) int64 {
		_, offset := t.Zone()
		return (t.Unix() + int64(offset)) / timespec.Day
	}
	switch days := dayOf(t) - dayOf(time.Unix(c.Now, 0)); {
	case days == 0:
		return t.Format("15:04:05")
	case days == -1:
		return t.Format("Ystday 15:04")
	case days == 1:
		return t.Format("Tomorr 15:04")
	case days > 1 && days < 7:
		return t.Format("Mon 15:04")
	case days > -365 && days < 365:
		return t.Format("2 Jan 15:04")
	}
	return t.Format("2 Jan 2006")
}
