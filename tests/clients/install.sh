# Installs in the current folder the clients that the folder $1 names, unless they are there.
set -eu
# Unpacked, because installing it would start a service.
if [ ! -d nats ] && ! command -v nats-server >/dev/null; then
    apt-get download -qq nats-server
    dpkg-deb --extract nats-server_*.deb nats
fi
cat "$1/requirements.txt" "$1/package.json" | cmp -s - installed && exit 0
python3 -m venv venv
venv/bin/pip install --quiet --no-compile --disable-pip-version-check -r "$1/requirements.txt"
cp "$1/package.json" .
npm install --silent --no-audit --no-fund --ignore-scripts
cat "$1/requirements.txt" "$1/package.json" >installed
