-- Every "record" is a message of the schema, in protobuf's encoding. The other
-- columns repeat the fields that queries select by.

-- +goose Up
CREATE TABLE cluster (
    id        TEXT   NOT NULL,
    next_job  BIGINT NOT NULL,
    next_spec BIGINT NOT NULL,
    -- Counts commits.
    sequence  BIGINT NOT NULL,
    -- Filled and emptied to learn whether a full disk has room again.
    probe     BLOB
);

-- Scripts and environments, by their SHA-256 digests.
CREATE TABLE blobs (
    digest BLOB NOT NULL UNIQUE,
    data   BLOB NOT NULL
);

CREATE TABLE specs (
    id     INTEGER PRIMARY KEY,
    record BLOB NOT NULL
);

-- Jobs that have not ended. It is only ever read whole, and so has no index.
CREATE TABLE queue (
    id     INTEGER PRIMARY KEY,
    spec   BIGINT NOT NULL,
    record BLOB   NOT NULL
);

-- Attempts that have ended, in the order in which they are listed.
CREATE TABLE history (
    family     BIGINT  NOT NULL,
    position   BIGINT  NOT NULL,
    attempt    BIGINT  NOT NULL,
    id         BIGINT  NOT NULL,
    uid        BIGINT  NOT NULL,
    ended_at   BIGINT  NOT NULL,
    superseded BOOLEAN NOT NULL,
    -- The commit that added the row.
    sequence   BIGINT  NOT NULL,
    spec       BIGINT  NOT NULL,
    record     BLOB    NOT NULL,
    PRIMARY KEY (family, position, attempt)
) WITHOUT ROWID;
CREATE INDEX history_tasks ON history (id) WHERE id <> family;

-- The lowest family among the rows that ended in each minute, which tells a
-- query by time where in the history to start.
CREATE TABLE history_minutes (
    minute       INTEGER PRIMARY KEY,
    first_family BIGINT NOT NULL
);

CREATE TABLE steps (
    job     BIGINT  NOT NULL,
    attempt BIGINT  NOT NULL,
    number  BIGINT  NOT NULL,
    ended   BOOLEAN NOT NULL,
    record  BLOB    NOT NULL,
    PRIMARY KEY (job, attempt, number)
) WITHOUT ROWID;
CREATE INDEX steps_running ON steps (job) WHERE NOT ended;

-- Whatever there is little of, and is only ever read whole, by kind.
CREATE TABLE records (
    kind   TEXT NOT NULL,
    name   TEXT NOT NULL,
    record BLOB NOT NULL,
    PRIMARY KEY (kind, name)
);

CREATE TABLE nodes (
    name   TEXT PRIMARY KEY,
    record BLOB NOT NULL
);

CREATE TABLE partitions (
    name  TEXT PRIMARY KEY,
    state BIGINT NOT NULL
);

-- The answers to recent requests, for callers who ask again.
CREATE TABLE receipts (
    at       BIGINT NOT NULL,
    uid      BIGINT NOT NULL,
    key      BLOB   NOT NULL,
    reply    BLOB   NOT NULL
);
