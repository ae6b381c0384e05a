package controller

import (
	"context"
	"errors"
	"time"

	"quad/internal/job"
)

// A tether ties a job or a step to the command that started it, so that neither
// holds resources for a command that was killed.
type tether struct {
	job  job.ID
	step int64
}

const wholeJob = -1

// holder stands for one call that holds a tether. Only its address matters.
type holder byte

// hangUpGrace lets a node's word that a step has ended overtake its command's exit.
const hangUpGrace = time.Second

// ErrLinkLost is the cause that a call's context should have when the way to its
// caller broke, and the caller may be alive. Its tethers then last as long as a
// silent node is waited for.
var ErrLinkLost = errors.New("the link to the caller's machine was lost")

// tie notes a command's hold on a job or step, and returns how to let go.
func (c *Controller) tie(ctx context.Context, t tether) (untie func()) {
	hold := new(holder)
	c.post(&task{work: func() error { c.tethers[t] = hold; return nil }})
	return func() {
		grace := hangUpGrace
		if errors.Is(context.Cause(ctx), ErrLinkLost) {
			grace = c.nodeTimeout()
		}
		c.loosenAfter(grace, t, hold)
	}
}

func (c *Controller) nodeTimeout() time.Duration {
	return time.Duration(c.Settings().NodeTimeout) * time.Second
}

// loosenAfter stops whatever is left of a job or step after a while, unless
// another holder has taken over by then.
func (c *Controller) loosenAfter(grace time.Duration, t tether, hold *holder) {
	time.AfterFunc(grace, func() {
		c.post(&task{work: func() error {
			if c.tethers[t] != hold {
				return nil
			}
			if c.trouble != nil {
				c.loosenAfter(probeEvery, t, hold)
				return nil //nolint:nilerr // it is tried again once the trouble is over
			}
			delete(c.tethers, t)
			if t.step == wholeJob {
				c.core.Abandon(t.job, nil)
			} else {
				c.core.Abandon(t.job, new(uint32(t.step)))
			}
			return nil
		}})
	})
}

// awaitTethers gives the commands that held jobs and steps before a restart time to come back.
func (c *Controller) awaitTethers() {
	for j := range c.View().All() {
		if j.Spec.Kind == job.Kind_TETHERED {
			c.awaitTether(tether{j.Id, wholeJob})
		}
		for _, step := range c.core.Steps(j.Id) {
			c.awaitTether(tether{j.Id, int64(step.Number())})
		}
	}
}

// awaitTether holds a job or step for a command that has yet to tie it.
func (c *Controller) awaitTether(t tether) {
	c.tethers[t] = new(holder)
	c.loosenAfter(c.nodeTimeout(), t, c.tethers[t])
}
