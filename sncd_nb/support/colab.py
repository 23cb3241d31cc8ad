"""Stores runs and the cache on Google Drive, so that they survive a disconnect. Never run on Colab itself."""

import os
from pathlib import Path

from ..base.errors import InputError

MOUNT_POINT = Path("/content/drive")


def keep_on_drive(directory_name: str = "sncd") -> Path:
    """Mount Google Drive, and move the working directory and the cache onto it.

    Args:
        directory_name: Directory in My Drive; created if it is missing.

    Returns:
        The new working directory.
    """
    try:
        from google.colab import drive
    except ImportError:
        raise InputError("keep_on_drive works only on Colab. Elsewhere, runs are stored on the local disk.") from None
    drive.mount(str(MOUNT_POINT))
    working_directory = MOUNT_POINT / "MyDrive" / directory_name
    working_directory.mkdir(parents=True, exist_ok=True)
    os.chdir(working_directory)
    os.environ["SNCD_CACHE"] = str(working_directory / "cache")
    return working_directory
