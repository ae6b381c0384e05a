package resource

import "testing"

func TestParseMemory(t *testing.T) {
	for text, want := range map[string]uint64{
		"0": 0, "100": 100, "100m": 100, "100MB": 100, "2G": 2048, "2gb": 2048, "4GiB": 4096, "1.5G": 1536,
		"4096K": 4, "1K": 1, "1T": 1 << 20, "4 G": 4096, "1024P": MaxMemory,
	} {
		if got, err := ParseMemory(text); err != nil || got != want {
			t.Errorf("ParseMemory(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "G", "lots", "-1", "+1", "1e3", "0x10", "inf", "4B", "4GG", "4X", "1,5G", "1.2.3", "1025P"} {
		if got, err := ParseMemory(text); err == nil {
			t.Errorf("ParseMemory(%q) = %d; want an error", text, got)
		}
	}
}

func TestFormat(t *testing.T) {
	for mib, want := range map[uint64]string{0: "0", 500: "500M", 1536: "1536M", 4096: "4G", 1 << 20: "1T", MaxMemory: "1024P"} {
		if got := FormatMemory(mib); got != want {
			t.Errorf("FormatMemory(%d) = %q; want %q", mib, got, want)
		}
	}
	for bytes, want := range map[uint64]string{0: "0K", 812 << 10: "812K", 1 << 20: "1M", 1434 << 20: "1.4G"} {
		if got := FormatBytes(bytes); got != want {
			t.Errorf("FormatBytes(%d) = %q; want %q", bytes, got, want)
		}
	}
}

func FuzzParseMemory(f *testing.F) {
	for _, seed := range []string{"4000", "1.5gb", "4GiB", "1024P", "."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		mib, err := ParseMemory(text)
		if err != nil {
			return
		}
		if again, err := ParseMemory(FormatMemory(mib)); err != nil || again != mib {
			t.Fatalf("%q is %d MiB, which came back as %d, %v", text, mib, again, err)
		}
	})
}
