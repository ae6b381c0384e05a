package pin

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// maxListed is the most entries that a list may have, with its repeats.
const maxListed = 1 << 16

// Binding is a value of --cpu-bind. The zero value binds tasks only when they
// exactly fill their step.
type Binding struct {
	// Verbose asks for each task's binding to be reported.
	Verbose bool

	none bool
	// unit is what tasks are bound to, and what list counts; nil if not said.
	unit level
	list []Set
}

var (
	units = map[string]level{"threads": threads, "rank": threads, "cores": cores, "sockets": sockets, "ldoms": domains, "rank_ldom": domains}
	lists = map[string]level{"map_cpu": threads, "mask_cpu": threads, "map_ldom": domains, "mask_ldom": domains}
)

// ParseBinding reads a value such as "verbose,cores" or "mask_cpu:0x3*2,0xc".
func ParseBinding(text string) (Binding, error) {
	var b Binding
	var listing string
	for item := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return r == ',' }) {
		word, first, hasValue := strings.Cut(strings.Replace(item, "=", ":", 1), ":")
		var err error
		switch {
		case item == "v", item == "verbose", item == "q", item == "quiet":
			b.Verbose, listing = item[0] == 'v', ""
		case item == "no", item == "none", units[item] != nil:
			b, listing = Binding{Verbose: b.Verbose, none: units[item] == nil, unit: units[item]}, ""
		case hasValue && lists[word] != nil:
			b, listing = Binding{Verbose: b.Verbose, unit: lists[word]}, word
			err = b.add(listing, first)
		case listing != "":
			err = b.add(listing, item)
		default:
			err = fmt.Errorf("%.40q is not a binding; use none, threads, cores, sockets, ldoms, or a list such as map_cpu:0,2 or mask_cpu:0x3,0xc", item)
		}
		if err != nil {
			return Binding{}, err
		}
	}
	return b, nil
}

// add reads one entry of a list.
func (b *Binding) add(listing, item string) error {
	value, times, repeated := strings.Cut(item, "*")
	count, err := strconv.Atoi(times)
	if !repeated {
		count, err = 1, nil
	}
	if err != nil || count < 1 || count > maxListed-len(b.list) {
		return fmt.Errorf("%.40q in %s has a bad count; a list has from 1 to %d entries", item, listing, maxListed)
	}
	digits, hex := strings.CutPrefix(value, "0x")
	set, example := parseNumber(digits, hex), "a number below "+strconv.Itoa(maxCPUs)
	if strings.HasPrefix(listing, "mask") {
		set, example = parseMask(digits), "a hexadecimal mask with a bit set, such as 0x3"
	}
	if len(set) == 0 {
		return fmt.Errorf("%.40q in %s must be %s", item, listing, example)
	}
	b.list = append(b.list, slices.Repeat([]Set{set}, count)...)
	return nil
}

func parseNumber(digits string, hex bool) Set {
	base := 10
	if hex {
		base = 16
	}
	if n, err := strconv.ParseUint(digits, base, 32); err == nil && n < maxCPUs {
		return Set{int(n)}
	}
	return nil
}

func parseMask(digits string) Set {
	if len(digits) > maxCPUs/4 {
		return nil
	}
	mask, ok := new(big.Int).SetString(digits, 16)
	var set Set
	for bit := 0; ok && mask.Sign() > 0 && bit < mask.BitLen(); bit++ {
		if mask.Bit(bit) == 1 {
			set = append(set, bit)
		}
	}
	return set
}

// Mask writes the set in hexadecimal, as --cpu-bind=verbose shows it.
func (s Set) Mask() string {
	var mask big.Int
	for _, cpu := range s {
		mask.SetBit(&mask, cpu, 1)
	}
	return "0x" + mask.Text(16)
}

// Step is a step's part of one node.
type Step struct {
	// CPUs are indexes into the job's. None means all.
	CPUs        []uint32
	Tasks       int
	CPUsPerTask int
}

// Tasks returns the CPUs of each of a step's tasks on a node where its job has
// those CPUs. A task that is not bound gets all the step's; in a job that is not
// pinned, every set is empty.
func (b Binding) Tasks(job []*CPU, step Step) ([]Set, error) {
	sets := make([]Set, step.Tasks)
	if len(job) == 0 {
		return sets, nil
	}
	cpus := job
	if len(step.CPUs) > 0 {
		cpus = nil
		for _, index := range step.CPUs {
			cpus = append(cpus, job[int(index)%len(job)])
		}
	}
	width := max(step.CPUsPerTask, 1)
	unit := b.unit
	if unit == nil && !b.none {
		unit = filled(cpus, step.Tasks*width)
	}
	all := SetOf(cpus)
	for task := range sets {
		switch {
		case b.list != nil:
			listed := b.list[task%len(b.list)]
			if sets[task] = unit.within(cpus, listed); len(sets[task]) == 0 {
				return nil, fmt.Errorf("--cpu-bind gives task %d none of the step's CPUs, which are %s (mask %s); "+
					"use --cpu-bind=cores, or take whole nodes with --exclusive", task, all, all.Mask())
			}
		case unit != nil:
			sets[task] = unit.deal(cpus, task, step.Tasks, width)
		default:
			sets[task] = all
		}
	}
	return sets, nil
}

// filled returns the level that has exactly n parts, if one does.
func filled(cpus []*CPU, n int) level {
	for _, unit := range []level{threads, cores, sockets} {
		if len(unit.split(cpus)) == n {
			return unit
		}
	}
	return nil
}

// within returns the CPUs that lie in the named parts.
func (part level) within(cpus []*CPU, names Set) Set {
	return SetOf(slices.DeleteFunc(slices.Clone(cpus), func(cpu *CPU) bool {
		_, named := slices.BinarySearch(names, int(part(cpu)))
		return !named
	}))
}

// deal gives a task the whole parts that its CPUs lie in. Tasks get parts of
// their own if there are enough, and otherwise share them with their neighbours.
func (part level) deal(cpus []*CPU, task, tasks, width int) Set {
	parts := part.split(cpus)
	smallest := len(slices.MinFunc(parts, func(a, b []*CPU) int { return len(a) - len(b) }))
	if tasks*width == len(parts) {
		smallest = 1
	}
	if each := (width + smallest - 1) / smallest; tasks*each <= len(parts) {
		return SetOf(slices.Concat(parts[task*each : (task+1)*each]...))
	}
	stride := max(width, len(cpus)/tasks)
	var names Set
	for i := range min(width, len(cpus)) {
		names = append(names, int(part(cpus[(task*stride+i)%len(cpus)])))
	}
	slices.Sort(names)
	return part.within(cpus, names)
}
