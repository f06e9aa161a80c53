"""Failures that are reported as a message, without a traceback."""


class RunError(Exception):
    """The run went wrong, so its figures cannot be trusted."""

    exit_status = 1


class SetupError(RunError):
    """The run cannot start: a tool is missing or an argument is unusable."""

    exit_status = 2
