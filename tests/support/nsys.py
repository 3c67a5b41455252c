"""The real Nsight Systems command line, which ships inside Nsight Compute and needs no GPU."""

from . import provision
from .process import run


def binary():
    environment = provision.conda("nsight", "--no-deps", "nsight-compute=2026.1")
    return next(environment.glob("nsight-compute-*/host/target-linux-*/nsys"))


def nsys(*arguments, **options):
    """Runs any nsys subcommand; the options are those of `run`."""
    return run([binary(), *arguments], **options)


def profile(path, command, *options, **run_options):
    """Profiles only `command` and its children, without sampling. Returns PATH.nsys-rep."""
    quiet = ["--sample=none", "--force-overwrite=true"]
    nsys("profile", *quiet, *options, "-o", path, *command, **run_options)
    return path.with_name(path.name + ".nsys-rep")


def prefetch():
    binary()
