"""Runs each argument as a cell in a Jupyter kernel, and prints what a notebook would show."""

import os
import queue
import sys

from jupyter_client.manager import KernelManager

os.environ["IPYTHONDIR"] = os.environ["JUPYTER_RUNTIME_DIR"] = os.getcwd()
manager = KernelManager(transport="ipc", ip=os.path.abspath("socket"))
manager.start_kernel()
client = manager.client()
client.start_channels()
client.wait_for_ready(timeout=50)
for number, cell in enumerate(sys.argv[1:], 1):
    request = client.execute(cell)
    while True:
        try:
            message = client.get_iopub_msg(timeout=0.2)
        except queue.Empty:
            if manager.is_alive():
                continue
            print(f"cell {number} ended the kernel")
            sys.exit()
        content = message["content"]
        assert message["msg_type"] != "error", content
        for line in content.get("text", "").splitlines():
            print(f"cell {number}: {line}")
        is_own = message["parent_header"].get("msg_id") == request
        if is_own and content.get("execution_state") == "idle":
            break
manager.shutdown_kernel(now=True)
