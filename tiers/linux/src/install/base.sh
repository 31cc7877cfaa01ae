# Unpacks an image from standard input into the folder $1, as root, and adds what a job expects.
# $2, $3 and $4 are the job's user, its id and its home; $5 is its working directory.
set -eu
mkdir "$1"
cd "$1"
tar --extract --preserve-permissions --numeric-owner --warning=no-timestamp
mkdir -p dev etc proc root sys tmp usr/lib/rung usr/local/bin ".$4" ".$5"
chmod 755 .
chmod 1777 tmp
for file in hostname hosts npmrc pip.conf; do
    cp --remove-destination "/etc/$file" etc/
done
mkdir -p etc/uv
[ -e etc/uv/uv.toml ] || cp /etc/uv/uv.toml etc/uv/
# A job's clients are told to trust these, with the proxy's authority, in place of their own lists.
authorities=etc/ssl/certs/ca-certificates.crt
if [ ! -e $authorities ] && [ ! -L $authorities ] && [ ! -L etc/ssl/certs ] && [ ! -d etc/pki ]; then
    install -D -m 644 /$authorities $authorities
fi
# libgcrypt 1.10, with which Debian 12's apt hashes, takes BMI2 to imply AVX2. An emulated VM has only
# the first.
mkdir -p etc/gcrypt
echo intel-bmi2 >>etc/gcrypt/hwf.deny
# Debian's own sources are out of reach, so the gateway's take their place.
release_of() {
    sed -n 's/^VERSION_CODENAME=//p' "$1/usr/lib/os-release"
}
if grep -qsx ID=debian usr/lib/os-release && [ -d etc/apt ]; then
    rm -f etc/apt/sources.list etc/apt/sources.list.d/debian.sources
    install -D -m 644 /etc/apt/apt.conf.d/50rung etc/apt/apt.conf.d/50rung
    sed "s/ $(release_of /)/ $(release_of .)/" /etc/apt/sources.list >etc/apt/sources.list
fi
grep -qs "^[^:]*:[^:]*:$3:" etc/passwd || echo "$2:x:$3:$3::$4:/bin/sh" >>etc/passwd
grep -qs "^[^:]*:[^:]*:$3:" etc/group || echo "$2:x:$3:" >>etc/group
[ -e node_modules ] || ln -s usr/local/node_modules node_modules
rm -f usr/lib/python3*/EXTERNALLY-MANAGED
chown -hR "$3:$3" usr/local ".$4"
