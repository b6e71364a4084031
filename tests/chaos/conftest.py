import pytest

from tests.support.story import Story


@pytest.fixture
def story():
    return Story()


@pytest.fixture
def task(story):
    return story.plan("a", "t0")[0]
