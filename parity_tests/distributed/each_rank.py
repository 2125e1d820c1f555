"""What each rank of a test job runs, on either library: many checks, since starting ranks is slow.

A check is a function `check_*(rank, size)` in one of the files named. Its result, or its traceback, is saved.
"""

import importlib
import os
import pickle
import sys
import traceback
import warnings
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist


def plain(value):
    if isinstance(value, torch.Tensor):
        return value.detach().cpu().double().numpy().copy()
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, list | tuple) else value


folder, device, *modules = sys.argv[1:]
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
os.chdir(folder)
warnings.simplefilter("ignore")
dist.init_process_group("gloo", Path(folder, "meeting").as_uri(), timedelta(seconds=120), size, rank)
torch.set_default_dtype(torch.float64)
if device != "cpu":
    torch.set_default_device(device)
outcomes = {}
for module in modules:
    for name, check in list(vars(importlib.import_module(module)).items()):
        if name.startswith("check_"):
            torch.manual_seed(0)
            try:
                outcomes[name] = {"result": plain(check(rank, size))}
            except Exception:
                outcomes[name] = {"error": traceback.format_exc()}
                print(outcomes[name]["error"], file=sys.stderr)
Path(f"{rank}.pickle").write_bytes(pickle.dumps(outcomes))
dist.destroy_process_group()
if torch.__name__ == "torch":  # a gloo thread that frees a tensor while Python shuts down aborts the rank
    os._exit(0)
