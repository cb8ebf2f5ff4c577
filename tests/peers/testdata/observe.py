"""Records what a rank was started with, for the comparison of gorun with torchrun."""

import json
import os
import sys

rank = os.environ["RANK"]
restarts = os.environ["TORCHELASTIC_RESTART_COUNT"]

with open(f"rank{rank}-attempt{restarts}.json", "w") as record:
    json.dump({"argv": sys.orig_argv, "env": dict(os.environ)}, record)

# Each line is one write. Unbuffered, print makes two, between which torchrun lets another rank's text in.
sys.stdout.write(f"loss of {rank}\n")
sys.stdout.write(f"a, b of {rank}\n")
sys.stderr.write(f"warning of {rank}\n")

if restarts == os.environ.get("FAIL_IN_ATTEMPT"):
    with open(os.environ["TORCHELASTIC_ERROR_FILE"], "w") as record:  # as torch's @record does
        details = {"py_callstack": "ValueError: planted", "timestamp": "1"}
        json.dump({"message": {"message": "ValueError: planted", "extraInfo": details}}, record)
    sys.exit(3)
