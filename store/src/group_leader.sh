# Leads the process group of a build step, and kills the group once rung closes this pipe or dies.
read -r _
kill -s KILL 0
