"""Helpers for tests of whole runs."""

from pathlib import Path


def build_discover_arguments(**options):
    """The command line that is equivalent to `discover(**options)`."""
    arguments = ["discover"]
    for key, value in options.items():
        flag = "--" + key.replace("_", "-")
        if key == "settings":
            arguments += [f"--set={name}={setting}" for name, setting in value.items()]
        elif value is True:
            arguments.append(flag)
        elif value is not None and value is not False:
            arguments.append(f"{flag}={value}")
    return arguments


def get_predicted_names(result):
    """Path -> predicted name."""
    return dict(zip(result.predictions["path"], result.predictions["name"]))


def is_all_correct(result):
    """Whether every image has the name of its parent directory."""
    return all(path.split("/")[0] == name for path, name in get_predicted_names(result).items())


def snapshot_directory(directory):
    """The content and modification time of every visible file below a directory."""
    paths = [path for path in Path(directory).rglob("[!.]*") if path.is_file()]
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}
