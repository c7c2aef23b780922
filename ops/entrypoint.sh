#!/bin/sh
# Runs `berth`. The NATS URL has a password, so it may come from a file, where `docker inspect` does not show it.
set -e
if [ -n "$BERTH_NATS_FILE" ]; then
    BERTH_NATS=$(cat "$BERTH_NATS_FILE")
    export BERTH_NATS
fi
exec berth "$@"
