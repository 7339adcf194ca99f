#!/bin/sh
# One turn of your own agent loop: select an arm, run Claude Code on it, and log the session.
# Usage: runner.sh CATEGORY PROMPT [JOURNAL]
set -eu
category=$1 prompt=$2 journal=${3:-}

selection=$(effortgate select --category "$category" --shell)
eval "$selection"
session=$(python3 -c 'import uuid; print(uuid.uuid4())')
before=$(cksum 2>/dev/null <"${journal:-/dev/null}" || true)

# An unknown effort is empty, and then the flag is left out.
status=0
claude -p "$prompt" --permission-mode acceptEdits --session-id "$session" --model "$EFFORTGATE_MODEL" \
    ${EFFORTGATE_EFFORT:+--effort "$EFFORTGATE_EFFORT"} || status=$?

# The assignment says what was selected, and the transcript, found by its id, what really ran.
set -- --assignment "$EFFORTGATE_ASSIGNMENT" --session-id "$session"
for transcript in "${CLAUDE_CONFIG_DIR:-$HOME/.claude}"/projects/*/"$session".jsonl; do
    if [ -f "$transcript" ]; then set -- "$@" --transcript "$transcript"; fi
done
# The exit status says how it ended. A plain failure is left to the transcript, which tells a provider's from a crash.
case $status in
    0) ;;
    124) set -- "$@" --status timeout ;;
    *) if [ "$status" -gt 128 ]; then set -- "$@" --status interrupted
       elif [ ! -f "$transcript" ]; then set -- "$@" --status infra_failure; fi ;;
esac
# A journal that the agent did not touch is an earlier session's.
if [ -f "$journal" ] && [ "$(cksum <"$journal")" != "$before" ]; then set -- "$@" --journal "$journal"; fi
effortgate log "$@"
exit "$status"
