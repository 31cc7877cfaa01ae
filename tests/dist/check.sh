#!/bin/sh
# Installs the archive and the wheel that are in the folder $1, and runs snippets on each: in an
# empty folder, with an empty cache and no network, and as nobody if this is root.
set -eu
dist=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
install -m 644 "$(dirname "$0")/chart.py" "$work"

mkdir "$work/archive"
tar -xzf "$dist"/rung-*-linux.tar.gz -C "$work/archive" --strip-components=1
/usr/bin/python3 -m venv "$work/wheel"
"$work/wheel/bin/pip" install --quiet --disable-pip-version-check "$dist"/*.whl

# The SDK talks to its server on loopback, which a new namespace has down.
offline='ip link set lo up && exec "$@"'
if [ "$(id -u)" = 0 ]; then
    isolate='unshare --net'
    as='setpriv --reuid=65534 --regid=65534 --clear-groups'
else
    isolate='unshare --net --map-current-user --keep-caps'
    as='setpriv --inh-caps=-all --ambient-caps=-all'
fi

check() {
    home=$(mktemp -d -p "$work")
    [ "$(id -u)" != 0 ] || chown 65534:65534 "$home"
    start=$(date +%s%N)
    # shellcheck disable=SC2086
    answer=$(cd "$home" && $isolate sh -c "$offline" - $as env -i HOME="$home" RUNG_EMULATE=1 "$@")
    [ "$answer" = 42 ] || { echo "$* gave: $answer" >&2; exit 1; }
    echo "$((($(date +%s%N) - start) / 1000000)) ms: ${*#"$work"/}"
}

for prefix in archive wheel; do
    check "$work/$prefix/bin/rung" run -c 'print(6 * 7)'
    check "$work/$prefix/bin/rung" run --lang js -c 'console.log(6 * 7)'
    check "$work/$prefix/bin/rung" run -c 'import yaml; print(yaml.safe_load("0x2a"))'
    check "$work/$prefix/bin/rung" run "$work/chart.py"
    check "$work/$prefix/bin/rung" run --lang bash -c 'seq 50 | grep 42 | python3 -c "print(input())"'
    for file in man/man1/rung.1 doc/rung/licenses/cpython doc/rung/licenses/python-packages \
        doc/rung/licenses/bash doc/rung/licenses/coreutils doc/rung/licenses/GPL-3 \
        doc/rung/licenses/shell-sources bash-completion/completions/rung; do
        test -s "$work/$prefix/share/$file"
    done
    for package in cxx numpy pandas matplotlib contourpy kiwisolver pillow lxml pyyaml; do
        test -n "$(find "$work/$prefix/share/doc/rung/licenses/$package" -type f -size +0)"
    done
done
tar -tzf "$dist"/rung-*-shell-sources.tar.gz >"$work/sources"
for file in debian/bash_ debian/coreutils_ debian/musl_ wasm-runtimes/shell/bash/; do
    grep -q "/$file" "$work/sources"
done
check "$work/wheel/bin/python" -c 'import rung; print(rung.run("6 * 7").value)'
