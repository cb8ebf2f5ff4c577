"""Records what a rank was started with, for the comparison of gorun with torchrun."""

import json
import os
import sys

rank = os.environ["RANK"]
restarts = os.environ["TORCHELASTIC_RESTART_COUNT"]

with open(f"rank{rank}-attempt{restarts}.json", "w") as record:
    json.dump({"argv": sys.orig_argv, "env": dict(os.environ)}, record)

print(f"loss of {rank}")
print(f"a, b of {rank}")
print(f"warning of {rank}", file=sys.stderr)

if restarts == os.environ.get("FAIL_IN_ATTEMPT"):
    with open(os.environ["TORCHELASTIC_ERROR_FILE"], "w") as record:  # as torch's @record does
        details = {"py_callstack": "ValueError: planted", "timestamp": "1"}
        json.dump({"message": {"message": "ValueError: planted", "extraInfo": details}}, record)
    sys.exit(3)
