package slurm

import "testing"

func FuzzStepRefsReadBack(f *testing.F) {
	for _, seed := range []string{"12", "12.007,13_4.batch", "1_[2-5].extern", "1.", "1.4294967296"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		refs, _ := ParseStepRefs(text)
		for _, ref := range refs {
			if again, err := ParseStepRefs(ref.Label()); err != nil || len(again) != 1 || again[0].Label() != ref.Label() {
				t.Errorf("%q read back as %v, %v", ref.Label(), again, err)
			}
		}
	})
}
