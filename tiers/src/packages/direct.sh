# Installs the lines on standard input: requirements after "r ", and constraints after "c ".
set -eu
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cat >"$folder/lines"
sed -n 's/^r //p' "$folder/lines" >"$folder/requirements"
sed -n 's/^c //p' "$folder/lines" >"$folder/constraints"
python3 -m pip install --quiet --no-input -r "$folder/requirements" -c "$folder/constraints"
