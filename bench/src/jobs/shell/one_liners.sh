# Each line is a job of its own, in a folder that has notes.txt, sales.csv and app.py.
echo hello
pwd > /dev/null && ls
ls -a | wc -l
cat notes.txt
head -n 3 sales.csv
tail -n 2 app.py
wc -l sales.csv app.py
grep -n TODO app.py
grep -rl tea . | sort
grep -c jam sales.csv
sed -n '2,4p' app.py
sed 's/tea/coffee/g' notes.txt
cp app.py copy.py && sed -i 's/total/sum/g' copy.py && cat copy.py && rm copy.py
awk -F, 'NR > 1 { sum += $3 } END { print sum }' sales.csv
cut -d, -f2 sales.csv | sort | uniq -c | sort -rn
sort -t, -k3 -n sales.csv | tail -n 1
tr a-z A-Z < notes.txt
find . -name '*.py'
find . -type f | sort | xargs wc -c
mkdir -p build/out && touch build/out/a && ls build/out && rm -r build
printf 'a\nb\n' > new.txt && cat new.txt && rm new.txt
diff notes.txt <(sed 1d notes.txt) | head -n 2
for name in *.csv *.txt; do echo "${name%.*}"; done
test -f app.py && echo found || echo missing
echo "lines: $(wc -l < notes.txt)"
sha256sum sales.csv
base64 notes.txt | base64 -d | head -n 1
seq 100 | paste -sd+ | cut -c1-20
gzip -c sales.csv | gzip -d | wc -c
while IFS=, read -r day item count; do echo "$item"; done < sales.csv | tail -n 3
