# Installs npm packages where every script finds them, and puts their commands on the PATH.
set -eu
cd /usr/local
[ -e package.json ] || echo '{}' >package.json
# The gateway's own address needs no TLS, on which Debian's npm spends half of its time.
npm install --registry "${http_proxy%/}/npm/" --cache /tmp/npm --loglevel error -- "$@"
rm -rf /tmp/npm
for command in node_modules/.bin/*; do
    if [ -e "$command" ]; then ln -sf "../$command" bin/; fi
done
