# Works in a repository that tracks hidden files, and makes another.
set -e
export GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@example.invalid
export GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@example.invalid
echo 2 > code.txt
git status --short
git stash -q
git stash pop -q
git commit -qam one
git checkout -qb topic --track main
echo 3 > code.txt
git stash -qu
git reset -q --hard
git checkout -q .
git read-tree HEAD
git status --short
rm .git/index
git reset -q
echo 1 > new.txt
git add -A
git commit -qm two
ls -A
git remote get-url origin
printf '#!/bin/sh\ntouch ran\n' > .git/hooks/pre-commit
chmod +x .git/hooks/pre-commit
git config core.pager job
git init -q -b main inner
git -C inner commit -q --allow-empty -m inner
