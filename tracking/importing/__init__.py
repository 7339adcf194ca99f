"""Taking files in, in two halves.

Reading knows no home: `inputs` finds the files, `files` says what each holds, and `reading` makes sessions of that.
Storing saves what was read in a ledger: `batch` for an import, and `one_session` for `log`, `run` and the hook.
"""
