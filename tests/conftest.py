from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from loguru import logger

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Other projects' data files and schemas, which are not part of this repository."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the shared data folder is absent")
    return folder


@pytest.fixture(autouse=True)
def _no_log_sink_left():
    """A command that runs in the test's process adds one, which would write into later tests' output."""
    yield
    logger.remove()


@pytest.fixture
def warnings():
    """The messages that loguru warns of during a test."""
    messages = []
    sink = logger.add(lambda message: messages.append(message.record["message"]), level="WARNING")
    yield messages
    logger.remove(sink)
