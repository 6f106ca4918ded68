from pathlib import Path

import pytest

import shiftbench


@pytest.fixture(scope="session")
def rows(pytestconfig):
    """Runs one of the scenarios here. Finished runs are kept, so an interrupted check resumes."""

    def run(name, **overrides):
        scenario = Path(__file__).parent / "scenarios" / f"{name}.toml"
        out = pytestconfig.rootpath / "results" / "learning"
        found = shiftbench.run(scenario, out, overrides=overrides).rows
        assert (found.status == "ok").all()
        return found

    return run
