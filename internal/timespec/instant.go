package timespec

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Layout is how instants are written, in local time.
const Layout = "2006-01-02T15:04:05"

// Format writes an instant in local time.
func Format(instant int64) string { return time.Unix(instant, 0).Format(Layout) }

// Direction says which day is meant by a time of day, or which year by a date.
type Direction int

// A begin time looks to the Future, and a report's window to the Past.
const (
	Future Direction = iota
	Past
)

// ParseInstant reads an instant in now's time zone: "now", "now+90minutes",
// "now-1day", "today", "tomorrow", "noon", "16:00", "4pm", "2027-03-04",
// "2027-03-04T05:06[:07]", "03/04[/27]", "030427", or a date joined to a time
// by "-" or a space.
func ParseInstant(text string, now time.Time, direction Direction) (int64, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	if offset, ok := strings.CutPrefix(lower, "now"); ok {
		if seconds, ok := parseOffset(offset); ok {
			return now.Unix() + seconds, nil
		}
	} else if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t.Unix(), nil
	} else if t, ok := parseCalendar(lower, now, direction); ok {
		return t.Unix(), nil
	}
	return 0, fmt.Errorf("%.40q is not a time; write it like 16:00, tomorrow, now+2hours or 2027-03-04T05:06", text)
}

func parseOffset(text string) (seconds int64, ok bool) {
	if text == "" {
		return 0, true
	}
	number := strings.TrimRight(text, "abcdefghijklmnopqrstuvwxyz ")
	count, err := strconv.ParseInt(number, 10, 32)
	if err != nil || (text[0] != '+' && text[0] != '-') {
		return 0, false
	}
	word := strings.TrimSpace(text[len(number):])
	for _, unit := range []struct {
		name    string
		seconds int64
	}{{"seconds", 1}, {"secs", 1}, {"minutes", Minute}, {"mins", Minute}, {"hours", Hour}, {"days", Day}, {"weeks", 7 * Day}} {
		if strings.HasPrefix(unit.name, word) {
			return count * unit.seconds, true
		}
	}
	return 0, false
}

// parseCalendar reads a date, a time of day, or both.
func parseCalendar(text string, now time.Time, direction Direction) (time.Time, bool) {
	if day, ok := parseDate(text, now, direction); ok {
		return day, true
	}
	if t, ok := parseClock(text, now); ok {
		if direction == Future && t.Before(now.Truncate(time.Second)) {
			t = t.AddDate(0, 0, 1)
		}
		return t, true
	}
	for i := range min(len(text), len("2006-01-02T")) {
		if !strings.ContainsRune("t- ", rune(text[i])) {
			continue
		}
		if day, ok := parseDate(text[:i], now, direction); ok {
			return parseClock(text[i+1:], day)
		}
	}
	return time.Time{}, false
}

// parseDate returns the start of the day named.
func parseDate(text string, now time.Time, direction Direction) (time.Time, bool) {
	today := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, now.Location())
	switch text {
	case "today":
		return today, true
	case "tomorrow":
		return today.AddDate(0, 0, 1), true
	case "yesterday":
		return today.AddDate(0, 0, -1), true
	}
	for _, layout := range []string{"2006-01-02", "1/2/06", "1/2/2006", "01.02.06", "010206", "1/2", "01.02", "0102"} {
		day, err := time.ParseInLocation(layout, text, now.Location())
		if err != nil {
			continue
		}
		if day.Year() == 0 {
			day = nearestDate(day.Month(), day.Day(), today, direction)
		}
		return day, true
	}
	return time.Time{}, false
}

// nearestDate returns today, or the closest day in that direction, that has this
// date. For the 29th of February that may be years away.
func nearestDate(month time.Month, day int, today time.Time, direction Direction) time.Time {
	step := 1
	if direction == Past {
		step = -1
	}
	for year := today.Year(); ; year += step {
		date := time.Date(year, month, day, 0, 0, 0, 0, today.Location())
		if exists := day != 29 || date.Month() == month; exists && date.Compare(today) != -step {
			return date
		}
	}
}

// parseClock returns that time of day on the given day.
func parseClock(text string, day time.Time) (time.Time, bool) {
	named := map[string]string{"midnight": "0:00", "elevenses": "11:00", "noon": "12:00", "fika": "15:00", "teatime": "16:00"}
	if clock, ok := named[text]; ok {
		text = clock
	}
	for _, layout := range []string{"15:04:05", "15:04", "3:04:05pm", "3:04pm", "3pm"} {
		if t, err := time.Parse(layout, strings.ReplaceAll(text, " ", "")); err == nil {
			return time.Date(day.Year(), day.Month(), day.Day(), t.Hour(), t.Minute(), t.Second(), 0, day.Location()), true
		}
	}
	return time.Time{}, false
}
