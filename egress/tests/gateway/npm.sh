#!/bin/sh
# Stands in for the host's npm, and fails if it could have read a project's settings or called out.
[ -z "$FAKE_LOG" ] || echo npm >>"$FAKE_LOG"
case "$(pwd) $*" in
"/ config list --json --global --no-update-notifier "*)
    printf '%s\n' "$FAKE_NPM"
    exit "${FAKE_STATUS:-0}"
    ;;
*) exit 8 ;;
esac
