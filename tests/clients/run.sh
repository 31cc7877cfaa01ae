# Runs the test file $1, from the folder that install.sh filled.
set -eu
export NO_PROXY=127.0.0.1,localhost no_proxy=127.0.0.1,localhost E2B_DOMAIN=localhost
PATH=$PATH:$PWD/nats/usr/sbin:$PWD/nats/usr/bin
case $1 in
*.mjs)
    cp "$1" .
    exec node --test "$(basename "$1")"
    ;;
*) exec venv/bin/python -m pytest -q --tb=short -p no:cacheprovider "$1" ;;
esac
