package shepherd

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"quad/internal/cgroup"
	"quad/internal/jobenv"
	"quad/internal/wire"
)

const (
	// ledgerHeader is the length and the checksum that precede a ledger.
	ledgerHeader = 8
	// killPatience is how long killed processes are given to go.
	killPatience = 10 * time.Second
	killPause    = 2 * time.Millisecond
)

// Folder holds one shepherd's socket, ledger and script. Its name is random,
// and is the shepherd's.
type Folder string

// Name is the shepherd's name.
func (f Folder) Name() string { return filepath.Base(string(f)) }

// Socket is where the shepherd listens.
func (f Folder) Socket() string { return string(f) + "/socket" }

func (f Folder) ledger() string { return string(f) + "/ledger" }
func (f Folder) script() string { return string(f) + "/slurm_script" }

// Remove removes the folder of a shepherd that is gone.
func (f Folder) Remove() error { return os.RemoveAll(string(f)) }

// Gone reports whether an error from dialling the socket proves that the
// shepherd has exited.
func Gone(err error) bool { return errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.ENOENT) }

// Empty reports whether the ledger holds nothing that the controller must hear of.
func (l *Ledger) Empty() bool { return l.Running == nil && len(l.Ended) == 0 }

// encodeLedger frames a ledger so that it can be written over a longer one.
func encodeLedger(buffer []byte, l *Ledger) ([]byte, error) {
	size := l.SizeVT()
	buffer = slices.Grow(buffer[:0], ledgerHeader+size)[:ledgerHeader+size]
	_, err := l.MarshalToSizedBufferVT(buffer[ledgerHeader:])
	binary.BigEndian.PutUint32(buffer, uint32(size))
	binary.BigEndian.PutUint32(buffer[4:], crc32.ChecksumIEEE(buffer[ledgerHeader:]))
	return buffer, err
}

// decodeLedger takes a ledger that is not whole for an empty one. Only a crash
// of the machine tears one, and the new incarnation tells the controller of that.
func decodeLedger(data []byte) *Ledger {
	if len(data) < ledgerHeader {
		return &Ledger{}
	}
	body := data[ledgerHeader:]
	body = body[:min(uint64(len(body)), uint64(binary.BigEndian.Uint32(data)))]
	l := &Ledger{}
	if crc32.ChecksumIEEE(body) != binary.BigEndian.Uint32(data[4:]) || l.UnmarshalVT(body) != nil {
		return &Ledger{}
	}
	return l
}

// ReadLedger returns what a shepherd that is gone last wrote down.
func (f Folder) ReadLedger() (*Ledger, error) {
	data, err := os.ReadFile(f.ledger())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return decodeLedger(data), nil
}

// Clear kills the job of a shepherd that is gone, and removes its cgroup and
// temporary folder.
func (f Folder) Clear(l *Ledger) error {
	if len(l.StepCgroups) > 0 {
		err := f.Clear(&Ledger{Cgroups: l.StepCgroups})
		return errors.Join(err, f.Clear(&Ledger{Cgroups: l.Cgroups, TempDir: l.TempDir}))
	}
	group := cgroup.Path(l.Cgroups)
	var err error
	if len(group) > 0 {
		err = killAll(group.Processes)
	} else if l.Running != nil {
		err = killAll(func() []int { return marked(jobenv.ShepherdVariable + "=" + f.Name()) })
	}
	// A killed process leaves the list a moment before it leaves the group.
	retry(func() bool { return err != nil || !errors.Is(group.Remove(), unix.EBUSY) })
	return errors.Join(err, group.Remove(), removeTree(l.TempDir))
}

// Kill ends the shepherd, if it is alive. Clear must follow.
func (f Folder) Kill() error {
	var err error
	gone := retry(func() bool {
		if pid := f.holder(); pid > 0 {
			// Stopped, it neither starts a job nor takes this for the job's own end.
			_ = unix.Kill(pid, unix.SIGSTOP)
			// Without a cgroup, its descendants are easily found only while it lives.
			if l, _ := f.ReadLedger(); l.GetRunning() != nil && len(l.Cgroups) == 0 {
				err = killAll(func() []int { return descendants(pid) })
			}
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		socket, dialErr := wire.Dial(f.Socket())
		if dialErr == nil {
			_ = socket.Close()
		}
		return Gone(dialErr)
	})
	if !gone {
		return fmt.Errorf("the shepherd of %s could not be ended", f)
	}
	return err
}

// holder asks the kernel which process has the ledger locked, so that a number
// which has been reused is never mistaken for the shepherd. Zero means none.
func (f Folder) holder() int {
	file, err := os.Open(f.ledger())
	if err != nil {
		return 0
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
		return 0
	}
	return int(lock.Pid)
}

func killAll(list func() []int) error {
	var pids []int
	if !retry(func() bool { pids = list(); signalAll(pids, unix.SIGKILL); return len(pids) == 0 }) {
		return fmt.Errorf("processes %v outlived SIGKILL", pids)
	}
	return nil
}

func retry(done func() bool) bool {
	for start := time.Now(); !done(); time.Sleep(max(killPause, time.Since(start)/4)) {
		if time.Since(start) > killPatience {
			return false
		}
	}
	return true
}
