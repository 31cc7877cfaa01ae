# Shell. Each cell is a job of its own: see docs/benchmark.md.

# %% total a column with awk
printf 'tea,3\njam,4\ntea,5\n' | awk -F, '{ sum[$1] += $2 } END { for (k in sum) print k, sum[k] }' | sort

# %% grep a tree for notes
mkdir -p src/util
printf 'x = 1  # TODO: name it\n' > src/main.py
printf '# FIXME: slow\npass\n' > src/util/io.py
grep -rnE 'TODO|FIXME' src | sort

# %% edit a file with sed
printf 'version = 1.4.0\ndebug = true\n' > app.cfg
sed -i -e 's/1\.4\.0/1.5.0/' -e '/^debug/d' app.cfg
cat app.cfg

# %% commit and diff with git
cd "$(mktemp -d)" && git init -q -b main .
echo one > list && git add list
git -c user.name=A -c user.email=a@b.test commit -qm 'Start the list'
echo two >> list && git diff --stat && git log --format=%s

# %% build with make
printf 'out.txt: in.txt\n\ttr a-z A-Z < $< > $@\n' > Makefile
echo hello > in.txt
make && cat out.txt

# %% find the largest files
for size in 300 9000 40; do head -c "$size" /dev/zero > "blob$size"; done
find . -type f -printf '%s %p\n' | sort -rn | head -2

# %% verify checksums
seq 1000 > numbers && sha256sum numbers > SUMS
gzip numbers && gunzip numbers.gz && sha256sum -c SUMS

# %% pretty-print JSON from the shell
echo '{"b": [1, 2], "a": null}' | python3 -m json.tool --sort-keys

# %% list what two files share
comm -12 <(printf 'ann\nbo\ncy\n') <(printf 'bo\ncy\ndi\n') | paste -sd,

# %% syntax-check and run a node script
echo 'console.log([3, 1, 2].toSorted().join("<"))' > order.js
node --check order.js && node order.js

# %% change extensions in a loop
touch a.jpeg 'b c.jpeg' d.png
for file in *.jpeg; do mv -- "$file" "${file%.jpeg}.jpg"; done
ls
