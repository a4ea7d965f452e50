"""Runs two ranks of a case of mistakes.py under torchrun. Usage: torchrun.py NAME"""

import sys
from pathlib import Path

from torch.distributed.run import main

# The ranks need the loader and the library path that this process was given.
loader = Path("/proc/self/cmdline").read_text().split("\0")[:4]
script = str(Path(__file__).with_name("mistakes.py"))
# torchrun ends the other ranks at the first death that it sees, so their status is hidden.
options = "--standalone --local-addr=127.0.0.1 --nproc-per-node=2 --no-python"
hidden = ["sh", "-c", '"$@"; true', "sh"]
main([*options.split(), *hidden, *loader, script, sys.argv[1]])
