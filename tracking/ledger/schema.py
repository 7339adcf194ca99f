"""The ledger's tables. Each stored value has a checksum, and each column ending in `_2` is a twin: see `twins`."""

LEDGER_FORMAT = 3

PENDING = "pushed < revision AND state != 'waiting' AND (state != 'deleted' OR run_id IS NULL)"
"""Sessions whose MLflow run is behind. A deleted run rejects writes until it is restored."""

TABLES = {
    "meta": ["CREATE TABLE meta (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID"],
    "sessions": [
        """CREATE TABLE sessions (
            id INTEGER PRIMARY KEY,
            harness TEXT NOT NULL,
            session_id TEXT NOT NULL,
            state TEXT NOT NULL,              -- live, deleted, waiting, merged or forgotten
            revision INTEGER NOT NULL,
            pushed INTEGER NOT NULL,          -- the revision that MLflow has
            run_id TEXT,
            ended REAL NOT NULL,              -- from here on all is derived from the record; -1 is undated
            assignment TEXT,
            journal_path TEXT,
            guarded INTEGER NOT NULL,
            harness_2 TEXT, session_id_2 TEXT, state_2 TEXT, ended_2 REAL, assignment_2 TEXT, journal_path_2 TEXT,
            guarded_2 INTEGER,
            checksum INTEGER NOT NULL,        -- of `derived`, which is passed on as it is
            derived BLOB NOT NULL,
            timeline BLOB NOT NULL,
            record BLOB NOT NULL,
            UNIQUE (session_id, harness)
        )""",
        "CREATE INDEX sessions_by_id_2 ON sessions (session_id_2)",
        "CREATE INDEX sessions_in_order ON sessions (ended, harness, session_id)",
        "CREATE INDEX sessions_in_order_2 ON sessions (ended_2)",
        f"CREATE INDEX sessions_pending ON sessions (id) WHERE {PENDING}",
        "CREATE INDEX sessions_not_live ON sessions (state) WHERE state != 'live'",
        "CREATE INDEX sessions_not_live_2 ON sessions (state_2) WHERE state_2 != 'live'",
        "CREATE INDEX sessions_by_assignment ON sessions (assignment) WHERE assignment IS NOT NULL",
        "CREATE INDEX sessions_by_assignment_2 ON sessions (assignment_2) WHERE assignment_2 IS NOT NULL",
        "CREATE INDEX sessions_by_journal ON sessions (journal_path) WHERE journal_path IS NOT NULL",
        "CREATE INDEX sessions_by_journal_2 ON sessions (journal_path_2) WHERE journal_path_2 IS NOT NULL",
        "CREATE INDEX sessions_guarded ON sessions (ended) WHERE guarded",
        "CREATE INDEX sessions_guarded_2 ON sessions (ended_2) WHERE guarded_2",
    ],
    "revisions": [
        """CREATE TABLE revisions (
            session INTEGER NOT NULL, revision INTEGER NOT NULL, record BLOB NOT NULL, PRIMARY KEY (session, revision)
        )"""
    ],
    "events": [
        """CREATE TABLE events (
            id TEXT PRIMARY KEY, kind TEXT NOT NULL, subject TEXT NOT NULL, at REAL NOT NULL, pushed INTEGER NOT NULL,
            id_2 TEXT, kind_2 TEXT, subject_2 TEXT, at_2 REAL, event BLOB NOT NULL
        )""",
        "CREATE UNIQUE INDEX events_by_id_2 ON events (id_2)",
        "CREATE INDEX events_by_subject ON events (kind, subject, at)",
        "CREATE INDEX events_by_subject_2 ON events (kind_2, subject_2)",
        "CREATE INDEX events_by_time ON events (kind, at)",
        "CREATE INDEX events_pending ON events (at) WHERE NOT pushed",
    ],
    # Every call that a transcript held, kept so that a reply is billed once even after its file is gone.
    "threads": [
        """CREATE TABLE threads (
            id INTEGER PRIMARY KEY, harness TEXT NOT NULL, session_id TEXT NOT NULL, name TEXT NOT NULL, parent TEXT,
            log BLOB NOT NULL, UNIQUE (harness, session_id, name)
        )""",
        "CREATE INDEX threads_by_name ON threads (harness, name)",
        "CREATE INDEX threads_by_parent ON threads (harness, parent) WHERE parent IS NOT NULL",
    ],
    "holders": [
        """CREATE TABLE holders (
            call INTEGER NOT NULL, thread INTEGER NOT NULL, PRIMARY KEY (call, thread)
        ) WITHOUT ROWID"""
    ],
    "files": ["CREATE TABLE files (path BLOB PRIMARY KEY, seen BLOB NOT NULL)"],
    # A value computed from the sessions that ended by `upto`. Deleting rows here changes no answer.
    "cache": ["CREATE TABLE cache (key TEXT PRIMARY KEY, upto REAL NOT NULL, value BLOB NOT NULL)"],
}
"""For each, the statements that create it and its indexes."""
