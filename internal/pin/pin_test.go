package pin

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"pgregory.net/rapid"
)

// machine has two sockets of four cores of two threads, numbered as Intel's
// are: CPUs 0-3 and 4-7 are the sockets' first threads, and 8-15 their second.
func machine(only ...int) []*CPU {
	root := fstest.MapFS{}
	var all Set
	for id := range 16 {
		dir, socket := fmt.Sprintf("sys/devices/system/cpu/cpu%d/", id), id%8/4
		root[dir+"topology/thread_siblings_list"] = &fstest.MapFile{Data: fmt.Appendf(nil, "%d,%d\n", id%8, id%8+8)}
		root[dir+"topology/physical_package_id"] = &fstest.MapFile{Data: fmt.Appendf(nil, "%d\n", socket)}
		root[fmt.Sprintf("%snode%d", dir, id%8/2)] = &fstest.MapFile{}
		all = append(all, id)
	}
	if only != nil {
		all = only
	}
	return Locate(root, all)
}

func newPool(t *testing.T, cpus, threadsPerCore uint32) *Pool {
	p := NewPool(machine())
	t.Cleanup(p.Close)
	p.Declare(cpus, threadsPerCore)
	return p
}

func take(t *testing.T, p *Pool, n int, want string) []*CPU {
	t.Helper()
	cpus := p.Take(n, nil)
	if got := SetOf(cpus).String(); got != want {
		t.Errorf("%d CPUs: got %q, want %q", n, got, want)
	}
	return cpus
}

func TestShape(t *testing.T) {
	for want, cpus := range map[[3]uint32][]*CPU{
		{2, 4, 2}: machine(), {1, 1, 2}: machine(2, 10), {1, 3, 1}: machine(0, 1, 8), {1, 2, 1}: Locate(fstest.MapFS{}, Set{0, 1}),
	} {
		if s, c, n := Shape(cpus); [3]uint32{s, c, n} != want {
			t.Errorf("%s: got %d, %d and %d, want %v", SetOf(cpus), s, c, n, want)
		}
	}
}

func TestPoolKeepsCoresAndSocketsWhole(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	p := newPool(t, 16, 2)
	take(t, p, 1, "0")
	take(t, p, 2, "1,9")
	take(t, p, 1, "8")
	wide := take(t, p, 6, "4,5,6,12,13,14")
	p.Release(wide)
	take(t, p, 10, "2,4,5,6,7,10,12,13,14,15")
}

func TestPoolGivesAShepherdItsLastCPU(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	p := newPool(t, 16, 2)
	last := machine(5)
	if first, second := SetOf(p.Take(1, last)), SetOf(p.Take(1, last)); first[0] != 5 || second[0] == 5 {
		t.Errorf("got %s, and then %s", first, second)
	}
}

func TestAgentsOfOneMachineKeepApart(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	take(t, newPool(t, 17, 1), 1, "")
	first := newPool(t, 4, 1)
	take(t, first, 4, "0,1,2,3")
	take(t, newPool(t, 13, 1), 1, "")
	second := newPool(t, 4, 1)
	running := take(t, second, 2, "4,5")

	first.Close()
	second.Close()
	restarted := NewPool(machine())
	defer restarted.Close()
	restarted.Hold(running)
	restarted.Declare(4, 1)
	take(t, restarted, 2, "0,1")
	take(t, newPool(t, 4, 1), 4, "2,3,6,7")
}

func TestPoolDoublesUpOnlyWhenFull(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	rapid.Check(t, func(t *rapid.T) {
		p := NewPool(machine())
		defer p.Close()
		p.Declare(16, 2)
		var held [][]*CPU
		for _, n := range rapid.SliceOf(rapid.IntRange(-4, 16)).Draw(t, "sizes") {
			if n <= 0 {
				if -n < len(held) {
					p.Release(held[-n])
					held = slices.Delete(held, -n, 1-n)
				}
				continue
			}
			busy := len(SetOf(slices.Concat(held...)))
			cpus := p.Take(n, nil)
			held = append(held, cpus)
			if now := len(SetOf(slices.Concat(held...))); len(SetOf(cpus)) != n || busy+n <= 16 && now != busy+n {
				t.Fatalf("with %d busy, a job of %d got %s", busy, n, SetOf(cpus))
			}
		}
	})
}

func TestBinding(t *testing.T) {
	job := machine(0, 1, 4, 5, 8, 9, 12, 13)
	for _, c := range []struct {
		bind string
		step Step
		want string
	}{
		{"", Step{Tasks: 8}, "0 8 1 9 4 12 5 13"},
		{"", Step{Tasks: 4}, "0,8 1,9 4,12 5,13"},
		{"", Step{Tasks: 2}, "0,1,8,9 4,5,12,13"},
		{"", Step{Tasks: 2, CPUsPerTask: 4}, "0,1,8,9 4,5,12,13"},
		{"", Step{Tasks: 2, CPUsPerTask: 2}, "0,1,8,9 4,5,12,13"},
		{"", Step{Tasks: 3, CPUs: []uint32{0, 1, 2, 3}}, "0,1,8,9 0,1,8,9 0,1,8,9"},
		{"", Step{Tasks: 2, CPUs: []uint32{4, 5}}, "4 12"},
		{"v,none", Step{Tasks: 2, CPUs: []uint32{4, 5}}, "4,12 4,12"},
		{"threads", Step{Tasks: 3}, "0 8 1"},
		{"threads", Step{Tasks: 3, CPUs: []uint32{0, 1}}, "0 8 0"},
		{"cores", Step{Tasks: 3}, "0,8 1,9 4,12"},
		{"cores", Step{Tasks: 4, CPUs: []uint32{0, 1, 2, 3}}, "0,8 0,8 1,9 1,9"},
		{"cores", Step{Tasks: 3, CPUsPerTask: 2}, "0,8 1,9 4,12"},
		{"sockets", Step{Tasks: 4}, "0,1,8,9 0,1,8,9 4,5,12,13 4,5,12,13"},
		{"map_cpu:4*2,0xc,quiet", Step{Tasks: 4}, "4 4 12 4"},
		{"MASK_CPU=0x3,30", Step{Tasks: 2}, "0,1 4,5"},
		{"map_ldom:2", Step{Tasks: 1}, "4,5,12,13"},
		{"mask_ldom:0x3", Step{Tasks: 1}, "0,1,8,9"},
		{"map_cpu:0,2", Step{Tasks: 2}, "gives task 1 none of the step's CPUs, which are 0,1,4,5,8,9,12,13 (mask 0x3333)"},
		{"cores,3", Step{}, `"3" is not a binding`},
		{"mask_cpu:0", Step{}, "must be a hexadecimal mask"},
		{"map_cpu:-1", Step{}, "must be a number below"},
		{"map_cpu:1*99999999", Step{}, "has a bad count"},
	} {
		b, err := ParseBinding(c.bind)
		var sets []Set
		if err == nil {
			sets, err = b.Tasks(job, c.step)
		}
		if got := fmt.Sprint(sets); err != nil && !strings.Contains(err.Error(), c.want) || err == nil && got != "["+c.want+"]" {
			t.Errorf("%q for %+v: got %s, %v; want %s", c.bind, c.step, got, err, c.want)
		}
	}
}

func FuzzBinding(f *testing.F) {
	f.Add("verbose,mask_cpu:0x3*2,f0", uint8(3), uint8(1), uint8(7))
	f.Add("cores", uint8(5), uint8(3), uint8(9))
	cpus := machine()
	f.Fuzz(func(t *testing.T, text string, tasks, width, size uint8) {
		b, err := ParseBinding(text)
		if err != nil {
			return
		}
		job := cpus[:1+size%16]
		sets, _ := b.Tasks(job, Step{Tasks: int(tasks), CPUsPerTask: int(width)})
		for _, set := range sets {
			if len(set) == 0 || !slices.Equal(threads.within(job, set), set) {
				t.Errorf("a task of a job on %s got %s", SetOf(job), set)
			}
		}
	})
}
