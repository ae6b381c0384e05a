package job

import "testing"

func TestParseSignal(t *testing.T) {
	for text, want := range map[string]uint32{
		"9": 9, "64": 64, "TERM": 15, "usr1": 10, "SIGUSR2": 12, "": 0, "0": 0, "65": 0, "-9": 0, "SIG": 0, "SIGSIGINT": 0,
	} {
		if got, err := ParseSignal(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("ParseSignal(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
}
