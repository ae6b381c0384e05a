package store

import (
	"context"
	"database/sql"
	"errors"
	"strings"
)

// statements runs writes on one connection, preparing each once. After a
// failure it does nothing more until the error is taken, so that a transaction
// reads as a plain list of steps.
type statements struct {
	conn     *sql.Conn
	prepared map[shape]*sql.Stmt
	err      error
}

// A bulk statement is head, then any number of rows in parentheses, then tail.
type bulk struct {
	head    string
	columns int
	tail    string
}

type shape struct {
	bulk
	rows int
}

// rowsAtOnce is how many rows one statement writes when there are that many.
const rowsAtOnce = 16

func newStatements(conn *sql.Conn) *statements {
	return &statements{conn: conn, prepared: map[shape]*sql.Stmt{}}
}

func (s *statements) exec(query string, args ...any) { s.run(shape{bulk: bulk{head: query}}, args) }

// execRows runs a bulk statement over count rows, whose values row appends.
func (s *statements) execRows(b bulk, count int, row func(i int, values []any) []any) {
	var values []any
	for done := 0; done < count && s.err == nil; {
		rows := min(count-done, rowsAtOnce)
		values = values[:0]
		for range rows {
			values = row(done, values)
			done++
		}
		s.run(shape{b, rows}, values)
	}
}

func (s *statements) run(sh shape, args []any) {
	// A write is never interrupted: whether it took effect would be unknown.
	ctx := context.Background()
	if s.err != nil {
		return
	}
	stmt := s.prepared[sh]
	if stmt == nil {
		rows := strings.Repeat(",("+placeholders(sh.columns)+")", sh.rows)
		if stmt, s.err = s.conn.PrepareContext(ctx, sh.head+strings.TrimPrefix(rows, ",")+sh.tail); s.err != nil {
			return
		}
		s.prepared[sh] = stmt
	}
	_, s.err = stmt.ExecContext(ctx, args...)
}

func placeholders(n int) string { return strings.TrimPrefix(strings.Repeat(",?", n), ",") }

// encode returns a message's bytes, which are never nil.
func (s *statements) encode(m interface{ MarshalVT() ([]byte, error) }) []byte {
	data, err := m.MarshalVT()
	if err != nil && s.err == nil {
		s.err = err
	}
	return notNull(data)
}

func notNull(data []byte) []byte {
	if data == nil {
		return []byte{}
	}
	return data
}

// transaction runs steps, and commits them all or none.
func (s *statements) transaction(steps func()) error {
	s.exec("BEGIN IMMEDIATE")
	steps()
	s.exec("COMMIT")
	err := s.err
	if err != nil {
		s.err = nil
		s.exec("ROLLBACK") // fails where SQLite has rolled back by itself
		s.err = nil
	}
	return err
}

func (s *statements) close() error {
	var errs []error
	for _, stmt := range s.prepared {
		errs = append(errs, stmt.Close())
	}
	return errors.Join(append(errs, s.conn.Close())...)
}
