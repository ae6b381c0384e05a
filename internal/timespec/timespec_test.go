package timespec

import (
	"testing"
	"time"
)

func TestParseLimit(t *testing.T) {
	for text, want := range map[string]string{
		"5": "5:00", "90": "1:30:00", "10:01": "11:00", "0:30": "1:00", "01:02:03": "1:03:00", "0:90:00": "1:30:00",
		"36:00:00": "1-12:00:00", "1-12": "1-12:00:00", "0-2:30": "2:30:00", "1-02:03:00": "1-02:03:00",
		"0": "UNLIMITED", "-1": "UNLIMITED", "infinite": "UNLIMITED", "4294967295-0": "UNLIMITED",
	} {
		if got, err := ParseLimit(text); err != nil || Short(got) != want {
			t.Errorf("ParseLimit(%q) = %s, %v; want %s", text, Short(got), err, want)
		}
	}
	for _, text := range []string{"", "soon", "1h", "1.5", "-5", "1:", "1-", "1-2-3", "1:2:3:4", "1-2:3:4:5"} {
		if got, err := ParseLimit(text); err == nil {
			t.Errorf("ParseLimit(%q) = %d; want an error", text, got)
		}
	}
}

func TestDurationsAreWritten(t *testing.T) {
	for seconds, want := range map[int64][2]string{
		-5: {"0:00", "00:00:00"}, 7: {"0:07", "00:00:07"}, Hour - 1: {"59:59", "00:59:59"},
		Hour: {"1:00:00", "01:00:00"}, 12*Day + 1: {"12-00:00:01", "12-00:00:01"},
	} {
		if got := [2]string{Short(seconds), Long(seconds)}; got != want {
			t.Errorf("%d seconds are %q; want %q", seconds, got, want)
		}
	}
}

var now = time.Date(2027, time.June, 15, 13, 30, 0, 0, time.FixedZone("campus", -5*Hour))

func TestParseInstant(t *testing.T) {
	for _, c := range []struct {
		text      string
		direction Direction
		want      string
	}{
		{"now", Future, "2027-06-15T13:30:00"},
		{"now+60", Future, "2027-06-15T13:31:00"},
		{"NOW+2Hours", Future, "2027-06-15T15:30:00"},
		{"now-1day", Past, "2027-06-14T13:30:00"},
		{"16:00", Future, "2027-06-15T16:00:00"},
		{"noon", Future, "2027-06-16T12:00:00"},
		{"noon", Past, "2027-06-15T12:00:00"},
		{"4:30 PM", Future, "2027-06-15T16:30:00"},
		{"tomorrow", Future, "2027-06-16T00:00:00"},
		{"tomorrow 9am", Future, "2027-06-16T09:00:00"},
		{"2036-03-04T05:06:07", Future, "2036-03-04T05:06:07"},
		{"2027-03-04T05:06:07Z", Past, "2027-03-04T00:06:07"},
		{"030427", Past, "2027-03-04T00:00:00"},
		{"03/04-05:06", Future, "2028-03-04T05:06:00"},
		{"06/15", Future, "2027-06-15T00:00:00"},
		{"06/15", Past, "2027-06-15T00:00:00"},
		{"12/25", Past, "2026-12-25T00:00:00"},
		{"02/29", Future, "2028-02-29T00:00:00"},
		{"02/29", Past, "2024-02-29T00:00:00"},
	} {
		instant, err := ParseInstant(c.text, now, c.direction)
		if got := time.Unix(instant, 0).In(now.Location()).Format(Layout); err != nil || got != c.want {
			t.Errorf("ParseInstant(%q, %d) = %s, %v; want %s", c.text, c.direction, got, err, c.want)
		}
	}
	for _, text := range []string{"", "someday", "now+", "now5", "now+1.5hours", "now+1month", "25:00", "02/30", "2027-02-29", "2027-03-04T"} {
		if got, err := ParseInstant(text, now, Future); err == nil {
			t.Errorf("ParseInstant(%q) = %d; want an error", text, got)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	for _, seed := range []string{"90", "1:30", "2-12:30:00", "UNLIMITED"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		seconds, err := ParseDuration(text)
		if err != nil {
			return
		}
		for _, written := range []string{Short(seconds), Long(seconds)} {
			if again, err := ParseDuration(written); err != nil || again != seconds {
				t.Fatalf("%q is %d seconds, but %q is %d, %v", text, seconds, written, again, err)
			}
		}
	})
}

func FuzzParseInstant(f *testing.F) {
	for _, seed := range []string{"now+90minutes", "teatime", "02/29-4pm", "2027-03-04T05:06"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		future, err := ParseInstant(text, now, Future)
		past, pastErr := ParseInstant(text, now, Past)
		if (err == nil) != (pastErr == nil) || past > future {
			t.Fatalf("%q is %d, %v looking ahead, but %d, %v looking back", text, future, err, past, pastErr)
		}
	})
}
