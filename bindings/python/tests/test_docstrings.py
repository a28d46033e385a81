import doctest

import numpy
import pytest
import tadwise


@pytest.mark.parametrize(
    "name", [name for name in tadwise.__all__ if not name.endswith(("Error", "__"))]
)
def test_it_has_an_example_that_gives_what_it_shows(name):
    names = {"numpy": numpy, "tadwise": tadwise}
    example = doctest.DocTestParser().get_doctest(
        getattr(tadwise, name).__doc__, names, name, "", 0
    )
    outcome = doctest.DocTestRunner(verbose=False).run(example)
    assert outcome.attempted > 0 and outcome.failed == 0
