import pytest

from tests.lifecycle.support import KINDS


@pytest.fixture(params=KINDS)
def make(request):
    return KINDS[request.param]
