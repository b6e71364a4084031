#!/bin/sh
# Stands in for a migration tool, and logs each run. Usage: migrate.sh up|down PLAN TENANT
exec 9> "$3.lock"
flock --nonblock 9 || echo "$2 $3 overlap" >> migrate.log
echo "$2 $3 begin-$1" >> migrate.log
sleep 0.4
echo "$2 $3 $1" >> migrate.log
