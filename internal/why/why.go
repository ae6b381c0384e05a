// Package why is the vocabulary in which the scheduler explains a waiting job.
package why

// Points is what the term adds to a priority.
func (t *Term) Points() float64 { return t.GetFactor() * float64(t.GetWeight()) }
