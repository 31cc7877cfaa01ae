# Becomes the command. Each file holds one argument of `env`; the dot keeps its final newlines.
set -eu
for file in /.lab/words/*; do
    word=$(cat "$file" && echo .)
    set -- "$@" "${word%.}"
done
cd /home/user
exec env -i "$@"
