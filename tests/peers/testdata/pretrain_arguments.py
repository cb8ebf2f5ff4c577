"""pretrain_arguments.py DIR checks that the example in DIR obeys its arguments, or refuses them."""

import os
import sys

os.environ.update(LOCAL_RANK="0", WORLD_SIZE="6")
sys.dont_write_bytecode = True
sys.path.insert(0, sys.argv[1])

import pretrain  # noqa: E402


def parse(words):
    sys.argv = ["pretrain.py", "--model", "tiny", *words.split()]
    try:
        return pretrain.parse_arguments()
    except SystemExit:
        return None


for words in ("--fsdp1", "--hybrid --zero 3 --tp 2", "--tp 2 --stages 3", "--tp 3", "--stages 4", "--stages 6"):
    assert parse(words) is None, words

assert parse("--clip --tp 2") is None

uneven = parse("--stages 3")
assert [len(pretrain.new_model(uneven, stage, 3).blocks) for stage in range(3)] == [2, 1, 1]
