package job

// Limits on what one submission may hold. Commands check them before reading
// too much, and the controller checks them again.
const (
	MaxScriptBytes      = 4 << 20
	MaxEnvironmentBytes = 1 << 20
	// MaxSpecBytes covers all else: arguments, paths, names and host lists.
	MaxSpecBytes = 1 << 20
	// MaxTextBytes bounds each name, comment and file name.
	MaxTextBytes    = 4096
	MaxDependencies = 10_000
)
