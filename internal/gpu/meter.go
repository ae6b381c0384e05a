package gpu

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"sync"
	"time"
)

// Use is what a job has used of its GPUs.
type Use struct {
	// Busy is summed over them.
	Busy time.Duration
	// Peak is the most bytes of their memory in use at once.
	Peak uint64
}

// Meter samples a node's GPUs, and charges each to the job that holds it.
type Meter struct {
	smi       *SMI
	inventory Inventory
	// file keeps the totals across a restart of the agent.
	file string

	mu       sync.Mutex
	accounts map[string]*account
	earlier  map[string]Use
}

type account struct {
	Use
	devices []Device
	since   time.Time
}

// NewMeter returns a meter that carries on from the totals in a file.
func NewMeter(smi *SMI, inventory Inventory, file string) *Meter {
	m := &Meter{smi: smi, inventory: inventory, file: file, accounts: map[string]*account{}}
	if saved, err := os.ReadFile(file); err == nil {
		_ = json.Unmarshal(saved, &m.earlier) // torn only by a crash of the machine, which ended the jobs too
	}
	return m
}

// Begin starts to charge a run for its GPUs.
func (m *Meter) Begin(run string, access *Access, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	a := &account{Use: m.earlier[run], since: now}
	for _, device := range m.inventory.Devices {
		if slices.ContainsFunc(access.Gpus, func(v *Visible) bool { return v.Uuid == device.Uuid }) {
			a.devices = append(a.devices, device)
		}
	}
	m.accounts[run] = a
}

// Use returns what a run has used so far.
func (m *Meter) Use(run string) Use {
	m.mu.Lock()
	defer m.mu.Unlock()
	if a := m.accounts[run]; a != nil {
		return a.Use
	}
	return m.earlier[run]
}

// End forgets a run.
func (m *Meter) End(run string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.accounts, run)
	delete(m.earlier, run)
}

// Sample takes one reading, unless no job holds a GPU. The other methods never wait for it.
func (m *Meter) Sample(ctx context.Context, now time.Time) error {
	m.mu.Lock()
	accounts := maps.Clone(m.accounts)
	m.mu.Unlock()
	if len(accounts) == 0 {
		return nil
	}
	cards, err := m.smi.query(ctx)
	totals := map[string]Use{}
	m.mu.Lock()
	for run, a := range accounts {
		a.charge(cards, now)
		totals[run] = a.Use
	}
	m.mu.Unlock()
	if err != nil {
		return err
	}
	saved, err := json.Marshal(totals)
	if err != nil {
		return err
	}
	if err := os.WriteFile(m.file+".new", saved, 0o600); err != nil {
		return err
	}
	return os.Rename(m.file+".new", m.file)
}

// charge takes a reading to hold for all the time since the last.
func (a *account) charge(cards []card, now time.Time) {
	elapsed := max(now.Sub(a.since), 0)
	var used uint64
	for _, device := range a.devices {
		for _, c := range cards {
			if c.UUID != device.card {
				continue
			}
			if device.slice == whole {
				a.Busy += elapsed / 100 * time.Duration(min(c.Busy.number(), 100))
				used += c.Memory.Used.number()
			}
			for _, s := range c.Slices {
				if s.Index == device.slice {
					used += s.Memory.Used.number()
				}
			}
		}
	}
	a.Peak, a.since = max(a.Peak, used<<20), now
}
