package quadd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"quad/internal/cli"
	"quad/internal/cli/admin"
	"quad/internal/site"
)

func importConf(p *cli.Process, options admin.ImportOptions) error {
	imported, err := site.Import(options.Conf)
	if err != nil {
		return err
	}
	if options.Output == "" {
		_, err = p.Stdout.Write(imported.Text)
	} else {
		err = writeNew(options.Output, imported.Text)
	}
	if err != nil {
		return err
	}
	for _, o := range imported.Omitted {
		p.Warn("%s:%d: not carried over: %s", o.File, o.Line, o.What)
	}
	return nil
}

// writeNew makes a file, and its folder if need be. It leaves nothing half written.
func writeNew(path string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and was left as it is; move it away, or name another file", path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
