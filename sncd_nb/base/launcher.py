"""What a launcher such as torchrun says about this process, read without importing PyTorch."""

import os


def get_launcher_world_size() -> int:
    """Return the number of processes that the launcher started, or 1 without a launcher."""
    return int(os.environ.get("WORLD_SIZE", 1))


def is_main_process() -> bool:
    """Return whether this process has rank 0. Only that process writes files and prints results."""
    return get_launcher_world_size() == 1 or int(os.environ.get("RANK", 0)) == 0
