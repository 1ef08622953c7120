import pytest

from peerd.points import text


@pytest.fixture(scope="module", params=["as it comes", "all in bulk"])
def either_path(request):
    """Short texts are read line by line, so the tests of them run again with the bulk path forced."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "all in bulk":
            patch.setattr(text, "_LEAST_SIFTED", 0)
        yield
