package shepherd

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"quad/internal/api"
	"quad/internal/job"
	"quad/internal/stepio"
	"quad/internal/wire"
)

// tetherPatience is how many seconds a write may wait for the other shepherd.
const tetherPatience = 10

// peer is the loop's connection to its agent, or to another shepherd.
type peer struct {
	*wire.Conn
	socket *stepio.Socket
	fd     int

	// The rest is what a job's shepherd knows of a step's.
	introduced, stopped, ended bool
	resident                   uint64
}

func newPeer(fd int) *peer {
	socket := stepio.NewSocket(fd)
	return &peer{Conn: wire.NewConn(socket), socket: socket, fd: fd}
}

func newTether(fd int) *peer {
	// A bad descriptor fails its first read.
	_ = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Sec: tetherPatience})
	return newPeer(fd)
}

// say sends a message if there is a peer, and it can.
func (p *peer) say(m wire.Message) {
	if p != nil && p.Send(m) != nil {
		// Not closed: what the peer sent has still to be read.
		_ = unix.Shutdown(p.fd, unix.SHUT_WR)
	}
}

func (p *peer) close() {
	if p != nil {
		p.socket.Take(0)
		_ = p.Close()
	}
}

// descriptors are those that came with a message; -1 once taken.
type descriptors []int

func (d descriptors) take(index uint32) (fd int) {
	if int(index) >= len(d) {
		return -1
	}
	fd, d[index] = d[index], -1
	return fd
}

// tie takes on a step of the running job.
func (s *shepherd) tie(id *job.Run, fd int) {
	if fd < 0 {
		return
	}
	r, tether := s.run, newTether(fd)
	if running := s.ledger.Running; r == nil || r.Step != nil || running.Job != id.GetJob() || running.Attempt != id.GetAttempt() {
		tether.say(&Lead{Stop: done})
		tether.close()
		return
	}
	if r.tethers = append(r.tethers, tether); r.provided {
		s.introduce(r, tether)
	}
}

// introduce tells a step's shepherd of the job, once the node is ready for it.
func (s *shepherd) introduce(r *run, tether *peer) {
	if r.stop == nil && !r.exited {
		tether.introduced = true
		tether.say(&Lead{
			Setting:   &Setting{Job: r.Job, Account: r.Account, TempDir: s.ledger.TempDir, Cgroups: s.Cgroup, Grant: r.Grant},
			Suspended: r.frozen,
		})
	}
}

// lead tells all the job's steps.
func (r *run) lead(lead *Lead) {
	lead.Suspended = r.frozen
	for _, tether := range r.tethers {
		if tether.introduced {
			tether.say(lead)
		}
	}
}

// stopSteps passes the end of a job on to those of its steps that have not heard.
func (r *run) stopSteps() {
	for _, tether := range r.tethers {
		if tether.stopped {
			continue
		}
		verdict := done
		if r.stop != nil {
			verdict = r.stop.CloneVT()
		}
		// Where there is no script, a step's result may become its job's.
		if r.stop != nil && r.Job.Spec.Kind == job.Kind_BATCH {
			verdict.Cause = job.Result_STOPPED
		}
		tether.stopped = true
		tether.say(&Lead{Stop: verdict})
	}
}

// hearStep reads from the shepherd of one of the job's steps.
func (s *shepherd) hearStep(r *run, tether *peer) {
	var update Update
	if tether.Receive(&update) != nil {
		tether.close()
		r.tethers = slices.DeleteFunc(r.tethers, func(p *peer) bool { return p == tether })
		r.strays = r.strays || tether.introduced && !tether.ended
		return
	}
	tether.resident, tether.ended = update.Resident, update.Ended != nil
	if result := update.Ended.GetResult(); result.GetCause() == job.Result_MEMORY_LIMIT {
		r.stepOutOfMemory = &Verdict{Cause: result.Cause, Message: fmt.Sprintf("step %d ran %s", update.Ended.Run.GetStep(), result.Message)}
	}
}

// follow reads from the shepherd of the step's job.
func (s *shepherd) follow(r *run) {
	var lead Lead
	if r.leader.Receive(&lead) != nil {
		r.untie()
		if r.Job == nil && r.stop == nil {
			s.disown(r)
			return
		}
		r.condemn(&Verdict{Cause: job.Result_LOST, Quiet: true, Message: "the step was lost: the process that watched its job on node " + r.Node + " was killed"})
		return
	}
	if setting := lead.Setting; setting != nil {
		r.Job, r.Account, r.Grant, r.step.setting = setting.Job, setting.Account, setting.Grant, setting
	}
	if r.suspend(lead.Suspended); lead.Stop != nil {
		r.step.jobEnding = true
		r.condemn(lead.Stop)
	}
	if lead.Signal != 0 {
		r.signals = append(r.signals, &api.Signal{Signal: lead.Signal})
	}
}

// disown forgets a step whose job's shepherd never got the tether, because the
// agent died while handing it over. The next agent is given the step again.
func (s *shepherd) disown(r *run) {
	r.step.close()
	s.vacate()
	if s.agent != nil {
		_ = unix.Shutdown(s.agent.fd, unix.SHUT_WR)
	}
}

func (r *run) untie() {
	r.leader.close()
	r.leader = nil
}
