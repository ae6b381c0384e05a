package site

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"quad/internal/hostlist"
	"quad/internal/node"
	"quad/internal/timespec"
)

// Imported is a slurm.conf, converted.
type Imported struct {
	// Text is a settings file that Parse accepts.
	Text []byte
	// Omitted is what was not carried over, in the order met.
	Omitted []Omission
}

// Omission is a key or a value of slurm.conf that was not carried over.
type Omission struct {
	// What is the key, with the value or the reason where that matters.
	What string
	// File and Line are where it first appears.
	File string
	Line int
}

// entry is one setting, as TOML, and the pair that it came from.
type entry struct {
	value string
	from  pair
}

// entries is one table of settings, by key.
type entries map[string]entry

// over returns the defaults, overridden by e.
func (e entries) over(defaults entries) entries {
	merged := entries{}
	for key, inherited := range defaults {
		if _, displaced := e[rivals[key]]; !displaced {
			merged[key] = inherited
		}
	}
	maps.Copy(merged, e)
	return merged
}

// importer gathers the tables of a settings file from the lines of a slurm.conf.
type importer struct {
	cluster, jobs, inherited        entries
	policy, hooks                   entries
	nodeDefaults, partitionDefaults entries
	nodes, nodeSets, partitions     []entries

	omitted []Omission
	listed  map[string]bool
}

// Import converts the nodes, partitions, limits and priorities of a slurm.conf.
func Import(path string) (*Imported, error) {
	var conf confReader
	if err := conf.include(path); err != nil {
		if _, placed := errors.AsType[*Error](err); !placed {
			err = &Error{File: path, Err: err}
		}
		return nil, err
	}
	return convert(path, conf.lines)
}

func convert(path string, lines [][]pair) (*Imported, error) {
	whole := origin{file: path}
	if len(lines) == 0 {
		return nil, whole.errorf("it holds no settings; name the cluster's slurm.conf")
	}
	im := &importer{cluster: entries{}, jobs: entries{}, inherited: entries{}, policy: entries{}, hooks: entries{}, listed: map[string]bool{}}
	for _, line := range lines {
		if err := im.addLine(line); err != nil {
			return nil, err
		}
	}
	if len(im.partitions) == 0 {
		im.partitions = []entries{{"name": {value: `"main"`}, "nodes": {value: "ALL"}}}
	}
	out := &output{}
	if err := im.write(out); errors.Is(err, errTooLarge) {
		return nil, whole.errorf("once converted, %w", err)
	} else if err != nil {
		return nil, err
	}
	// Whatever is wrong with the result is reported where it came from.
	if _, err := Parse(out.Bytes()); err != nil {
		if fault, ok := errors.AsType[*Error](err); ok && fault.Line > 0 {
			return nil, cmp.Or(out.origins[fault.Line-1], whole).errorf("%w", fault.Err)
		}
		return nil, err
	}
	return &Imported{Text: out.Bytes(), Omitted: im.omitted}, nil
}

func (im *importer) omit(p pair, what string) {
	if folded := strings.ToLower(what); !im.listed[folded] {
		im.listed[folded] = true
		im.omitted = append(im.omitted, Omission{what, p.file, p.line})
	}
}

// omitValue lists a pair whose key is carried over in other cases.
func (im *importer) omitValue(p pair, why string) {
	im.omit(p, fmt.Sprintf("%s=%.80s (%s)", p.key, p.value, why))
}

func (im *importer) addLine(line []pair) error {
	switch head := line[0]; strings.ToLower(head.key) {
	case "nodename":
		return im.addTable(line, nodeRules, &im.nodes, &im.nodeDefaults)
	case "partitionname":
		return im.addTable(line, partitionRules, &im.partitions, &im.partitionDefaults)
	case "nodeset":
		return im.addTable(line, nodeSetRules, &im.nodeSets, new(entries))
	case "downnodes", "frontendname": // the rest of the line describes these
		im.omit(head, head.key)
		return nil
	}
	for _, p := range line {
		rules, into := inheritedRules, im.inherited
		if _, ok := findRule(clusterRules, p.key); ok {
			rules, into = clusterRules, im.cluster
		} else if _, ok := findRule(jobRules, p.key); ok {
			rules, into = jobRules, im.jobs
		} else if _, ok := findRule(policyRules, p.key); ok {
			rules, into = policyRules, im.policy
		} else if _, ok := findRule(hookRules, p.key); ok {
			rules, into = hookRules, im.hooks
		} else if isAny(p.key, "nodename", "partitionname", "nodeset") {
			return p.errorf("%s is not first on its line; start a new line with it", p.key)
		}
		if err := im.apply(p, rules, into); err != nil {
			return err
		}
	}
	return nil
}

// addTable reads a line that declares nodes, a node set or a partition, or the
// defaults for those after it.
func (im *importer) addTable(line []pair, rules []rule, tables *[]entries, defaults *entries) error {
	if line[0].value == "" {
		return line[0].errorf(`%s has no value; give the name after the "="`, line[0].key)
	}
	own := entries{}
	for i, p := range line {
		if i > 0 && isAny(p.key, "nodename", "partitionname", "nodeset") {
			return p.errorf(`%s is not first on its line; start a new line with it, and look for a stray "\"`, p.key)
		}
		if err := im.apply(p, rules, own); err != nil {
			return err
		}
	}
	if merged := own.over(*defaults); isAny(line[0].value, "default") {
		*defaults = merged
	} else {
		*tables = append(*tables, merged)
	}
	return nil
}

// apply converts one pair. Where two set the same thing, the later one wins.
func (im *importer) apply(p pair, rules []rule, into entries) error {
	r, known := findRule(rules, p.key)
	if !known {
		im.omit(p, p.key)
		return nil
	}
	value, err := r.convert(p.value)
	switch {
	case errors.Is(err, errNoEquivalent) && value != "":
		im.omitValue(p, "only "+value+" is kept")
	case errors.Is(err, errNoEquivalent):
		im.omitValue(p, "Quad has no such choice")
	case err != nil:
		return p.errorf("%s=%.80s: %w", p.key, p.value, err)
	}
	if r.key == "" {
		return nil
	}
	for _, key := range []string{r.key, rivals[r.key]} {
		if earlier := into[key]; earlier.value != "" && (key != r.key || earlier.value != value) {
			im.omitValue(earlier.from, "a later "+p.key+" replaces it")
		}
		delete(into, key)
	}
	into[r.key] = entry{value, p}
	return nil
}

func (im *importer) write(out *output) error {
	out.line(origin{}, `# Quad's settings, converted from slurm.conf by "quad import".`)
	out.table("", clusterRules, im.cluster)
	out.table("\n# What applies to every job.\n[jobs]", jobRules, im.jobs)
	if im.settleWeights(); len(im.policy) > 0 {
		out.table("\n# The order of jobs, and which limits bind.\n[policy]", policyRules, im.policy)
	}
	if len(im.hooks) > 0 {
		out.table("\n# The site's programs, which run on the nodes.\n[hooks]", hookRules, im.hooks)
	}

	comment := "\n# Nodes. Hardware that is not declared is detected."
	for _, e := range im.nodes {
		im.settleTopology(e)
		out.table(comment+"\n[[node]]", nodeRules, e)
		comment = ""
	}

	sets, err := im.resolveSets()
	if err != nil {
		return err
	}
	im.settleDefault()
	comment = "\n# Partitions. Jobs of a higher tier go first, and one that lists no nodes has them all."
	for _, e := range im.partitions {
		e = e.over(im.inherited)
		if err := im.settlePartition(e, sets); err != nil {
			return err
		}
		out.table(comment+"\n[[partition]]", partitionRules, e)
		comment = ""
	}
	if out.Len() > MaxFileBytes {
		return errTooLarge
	}
	return nil
}

// settleTopology folds boards into sockets, and lets the number of CPUs stand
// alone if the other counts contradict it.
func (im *importer) settleTopology(e entries) {
	get := func(key string) uint32 {
		n, _ := strconv.ParseUint(e[key].value, 10, 64)
		return uint32(min(n, maxCPUs))
	}
	if perBoard := cmp.Or(e["sockets_per_board"], e["boards"]); e["sockets"].value == "" && (get("sockets_per_board") > 0 || get("boards") > 1) {
		sockets := max(get("boards"), 1) * max(get("sockets_per_board"), 1)
		e["sockets"] = entry{fmt.Sprint(sockets), perBoard.from}
	}
	delete(e, "boards")
	delete(e, "sockets_per_board")

	h := &node.Hardware{Cpus: get("cpus"), Sockets: get("sockets"), CoresPerSocket: get("cores_per_socket"), ThreadsPerCore: get("threads_per_core")}
	if h.Cpus == 0 || completeTopology(h) == nil {
		return
	}
	for _, key := range []string{"sockets", "cores_per_socket", "threads_per_core"} {
		if e[key].value != "" {
			im.omitValue(e[key].from, "it does not agree with CPUs="+e["cpus"].value)
			delete(e, key)
		}
	}
}

// resolveSets returns the host list of each node set.
func (im *importer) resolveSets() (map[string]string, error) {
	having := map[string][]string{}
	budget := 2 * MaxFileBytes
	for _, e := range im.nodes {
		if budget -= len(e["features"].value); budget < 0 {
			return nil, errTooLarge
		}
		for feature := range strings.SplitSeq(e["features"].from.value, ",") {
			feature = strings.TrimSpace(feature)
			having[feature] = append(having[feature], e["names"].from.value)
		}
	}
	delete(having, "")
	sets := map[string]string{}
	for _, e := range im.nodeSets {
		nodes := e["nodes"].value
		if isAny(nodes, "all") {
			nodes = "ALL"
		} else {
			nodes = strings.Join(slices.Concat(hostlist.Split(nodes), having[e["feature"].value]), ",")
		}
		if budget -= len(nodes); budget < 0 {
			return nil, errTooLarge
		}
		sets[e["name"].value] = nodes
	}
	return sets, nil
}

// settleDefault leaves the last partition that claims to be the default.
func (im *importer) settleDefault() {
	var last entries
	for _, e := range im.partitions {
		if e["default"].value != "true" {
			continue
		}
		if last != nil {
			im.omitValue(last["default"].from, "a later partition is the default")
			delete(last, "default")
		}
		last = e
	}
}

func (im *importer) settlePartition(e entries, sets map[string]string) error {
	if old, ok := e["priority"]; ok {
		e["tier"] = old
		if _, own := e["priority_factor"]; !own && old.value != "0" {
			e["priority_factor"] = old
		}
		delete(e, "priority")
	}
	im.settlePreemption(e)
	if wholeNodes := im.inherited["exclusive"]; wholeNodes.value != "" {
		e["exclusive"] = wholeNodes
	}
	limit := func(key string) int64 {
		seconds, _ := timespec.ParseDuration(strings.Trim(e[key].value, `"`))
		return seconds
	}
	if most := limit("max_time"); most > 0 && limit("default_time") > most {
		im.omitValue(e["default_time"].from, "where it is over MaxTime")
		delete(e, "default_time")
	}

	nodes := e["nodes"]
	var items []string
	length := 0
	for _, item := range hostlist.Split(nodes.value) {
		if set, isSet := sets[item]; isSet {
			item = set
		}
		if isAny(item, "all") {
			delete(e, "nodes")
			return nil
		}
		if length += len(item); length > MaxFileBytes {
			return errTooLarge
		}
		if item != "" {
			items = append(items, item)
		}
	}
	quoted, err := text(strings.Join(items, ","))
	if err != nil {
		return nodes.from.errorf("Nodes: %w", err)
	}
	e["nodes"] = entry{quoted, nodes.from}
	return nil
}

// output is a settings file that remembers where each of its lines came from.
// It stops growing once it is too large to be read.
type output struct {
	bytes.Buffer
	origins []origin
}

func (o *output) line(from origin, text string) {
	o.WriteString(text + "\n")
	o.origins = append(o.origins, from)
}

func (o *output) table(header string, rules []rule, e entries) {
	if o.Len() > MaxFileBytes {
		return
	}
	for line := range strings.Lines(header) {
		o.line(e[rules[0].key].from.origin, strings.TrimSuffix(line, "\n"))
	}
	for _, r := range rules {
		if setting := e[r.key]; setting.value != "" {
			o.line(setting.from.origin, r.key+" = "+setting.value)
		}
	}
}
