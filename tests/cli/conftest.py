from typing import NamedTuple

import pytest

from drise_lit.cli import main


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr_lines: list[str]


@pytest.fixture
def run_command(capsys):
    """A function that runs `drise-lit` in this process, and returns a `CommandResult`."""

    def run_main(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return CommandResult(exit_info.value.code, captured.out, captured.err.splitlines())

    return run_main
