// Package store keeps a cluster in SQLite. A commit that has returned is on the
// disk. One goroutine loads and commits; any number may read at the same time,
// and never hold the writer up.
package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver
)

//go:embed migrations/*.sql
var migrations embed.FS

// Store is an open database.
type Store struct {
	// writer has one connection, which write holds.
	writer  *sql.DB
	write   *statements
	readers *sql.DB
	// sequence is the number of the last commit.
	sequence int64
}

// maxReaders bounds the memory of the readers' page caches.
const maxReaders = 4

// Open opens the database at path, making it or bringing it up to date.
func Open(ctx context.Context, path string) (_ *Store, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	s := &Store{}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("open the store %s: %w", path, err), s.Close())
		}
	}()
	if s.writer, err = connect(path, "journal_mode(WAL)", "synchronous(FULL)", "journal_size_limit(67108864)", "cache_size(-8192)"); err != nil {
		return nil, err
	}
	s.writer.SetMaxOpenConns(1)
	if err := migrate(ctx, s.writer); err != nil {
		return nil, err
	}
	conn, err := s.writer.Conn(ctx)
	if err != nil {
		return nil, err
	}
	s.write = newStatements(conn)
	if s.readers, err = connect(path, "query_only(1)"); err != nil {
		return nil, err
	}
	s.readers.SetMaxOpenConns(maxReaders)
	return s, nil
}

func connect(path string, pragmas ...string) (*sql.DB, error) {
	query := url.Values{"_pragma": append([]string{"busy_timeout(10000)", "temp_store(MEMORY)"}, pragmas...)}
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: query.Encode()}).String())
}

func migrate(ctx context.Context, db *sql.DB) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, files)
	if err != nil {
		return err
	}
	stored, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if stored > known {
		return fmt.Errorf("it has format %d, from a newer Quad than this one, which knows format %d; install that release again", stored, known)
	}
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, `INSERT INTO cluster (id, next_job, next_spec, sequence)
		SELECT ?, 0, 0, 0 WHERE NOT EXISTS (SELECT 1 FROM cluster)`, strings.ToLower(rand.Text()[:10]))
	return err
}

// Close closes the database.
func (s *Store) Close() error {
	var errs []error
	if s.readers != nil {
		errs = append(errs, s.readers.Close())
	}
	if s.write != nil {
		errs = append(errs, s.write.close())
	}
	if s.writer != nil {
		errs = append(errs, s.writer.Close())
	}
	return errors.Join(errs...)
}

// Sequence is the number of the last commit. Only the writer may ask.
func (s *Store) Sequence() int64 { return s.sequence }

// scanAll runs a query, and calls each after scanning every row into columns.
func scanAll(ctx context.Context, db *sql.DB, query string, args, columns []any, each func() error) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return err
		}
		if err := each(); err != nil {
			return err
		}
	}
	return rows.Err()
}
