#!/bin/sh
# Runs a rank's command, and prints until that has made the file $STARTED_DIR/$RANK. A short --hang-timeout then
# cannot expire while a slow machine is still starting the job.
while [ ! -e "$STARTED_DIR/$RANK" ]; do
    echo starting
    sleep 0.2
done &
"$@"
