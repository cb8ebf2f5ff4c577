"""press_tab.py SHELL SHARE ARGS types "gorun ARGS" and Tab at a real shell, and prints what ARGS became."""

import os
import pty
import re
import select
import signal
import sys
import time

shell, share, args = sys.argv[1:]
argv, setup = {
    "bash": (["bash", "--norc"], "source $SHARE/bash-completion/completions/gorun"),
    "zsh": (["zsh", "-f"], "bindkey -e; fpath=($SHARE/zsh/site-functions $fpath); autoload compinit; compinit -u -D"),
    "fish": (["fish", "--no-config"], "source $SHARE/fish/vendor_completions.d/gorun.fish"),
}[shell]

pid, terminal = pty.fork()
if pid == 0:
    os.execvpe(argv[0], argv, os.environ | {"SHARE": share, "TERM": "dumb"})


def read_until(pattern):
    seen, deadline = "", time.monotonic() + 30
    while not (match := re.search(pattern, seen)):
        if not select.select([terminal], [], [], max(0, deadline - time.monotonic()))[0]:
            sys.exit(f"{shell} never showed {pattern}:\n{seen}")
        seen += os.read(terminal, 4096).decode(errors="replace")
    return match


try:
    os.write(terminal, f"{setup}; printf 'RE%sY\\n' AD\n".encode())
    read_until("READY")
    # Ctrl-A and Ctrl-E go to the ends of the line, which becomes the arguments of an echo.
    os.write(terminal, f"gorun {args}\t\x01echo BE''GIN \x05 E''ND\n".encode())
    print(read_until(r"BEGIN gorun (.*) END")[1])
finally:
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
