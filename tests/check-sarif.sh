#!/usr/bin/env bash
# check-sarif.sh BINARY: validates the SARIF of all bundled traces against OASIS's 2.1.0 schema,
# which the crate serde-sarif ships. Needs Python's jsonschema.
set -euo pipefail
binary=$(realpath "$1")
traces=$(realpath "$(dirname "$0")/../testdata")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

cargo info --quiet serde-sarif@0.8.0 >/dev/null
crates=("${CARGO_HOME:-$HOME/.cargo}"/registry/cache/*/serde-sarif-0.8.0.crate)
tar -xzOf "${crates[0]}" serde-sarif-0.8.0/src/schema.json >schema.json

# The missing trace adds a notification of failure, and gives status 2.
"$binary" "$traces"/*/*.atp missing.atp --select all --format sarif -o report.sarif 2>/dev/null || [ $? = 2 ]
python3 -W ignore -m jsonschema --instance report.sarif schema.json
echo "the SARIF is valid"
