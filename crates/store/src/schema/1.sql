-- Columns are what queries select by. The rest of a job is JSON, whose fields only grow.
CREATE TABLE jobs (
    id       INTEGER PRIMARY KEY,
    user     TEXT NOT NULL,
    finished INTEGER NOT NULL,
    is_array INTEGER NOT NULL,
    record   TEXT NOT NULL
) STRICT;

CREATE INDEX unfinished_jobs ON jobs (id) WHERE NOT finished;

-- Scripts and environments: large, private, and deleted when their jobs end. An array has one.
CREATE TABLE submissions (
    id         INTEGER PRIMARY KEY,
    submission TEXT NOT NULL
) STRICT;

CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT
) STRICT;

-- What administrators have taken out of service: a node by its name, or a GPU by its UUID.
CREATE TABLE drains (
    target TEXT PRIMARY KEY,
    reason TEXT NOT NULL
) STRICT;

CREATE TABLE reservations (
    name   TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;
