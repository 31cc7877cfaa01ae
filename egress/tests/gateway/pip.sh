#!/bin/sh
# Stands in for the host's pip, and fails if it could have imported from the caller's folder.
[ "$(pwd)" = / ] && [ -z "$PYTHONPATH" ] || exit 9
[ -z "$FAKE_LOG" ] || echo pip >>"$FAKE_LOG"
case "$*" in
"config list -v")
    echo "For variant 'user', will try loading '$HOME/pip.conf'"
    printf '%s\n' "$FAKE_CONFIGURATION"
    exit "${FAKE_STATUS:-0}"
    ;;
"--isolated install --help")
    printf '  -i, --index-url <url>  Base URL of the index (default\n    %s). More.\n' "$FAKE_DEFAULT"
    ;;
*) exit 8 ;;
esac
