#!/bin/sh
# Runs xmesh's embedded Temporal server alone: ./temporal-dev.sh [data directory]
set -eu
root=$(cd "$(dirname "$0")" && pwd)
node "$root/scripts/setup.mjs"
exec node --import "$root/node_modules/tsx/dist/loader.mjs" "$root/scripts/temporal-dev.ts" "$@"
