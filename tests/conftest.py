import pytest
import torch
from hypothesis import settings

from skuq.cli import main

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def torch_seed():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


@pytest.fixture
def run(capsys):
    """Run a command in this process; return its output, or its one line of error."""

    def run(command, status=0):
        capsys.readouterr()
        assert main(command.split()) == status, capsys.readouterr().err[-600:]
        output, errors = capsys.readouterr()
        if status:
            assert "Traceback" not in errors
        return errors.splitlines()[-1] if status else output

    return run
