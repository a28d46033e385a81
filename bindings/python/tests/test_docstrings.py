import doctest

import numpy
import pytest
import tadwise


@pytest.mark.parametrize(
    "name", ["top_k", "sample", "scatter", "reduce_segments", "apply_each", "Graph", "Event"]
)
def test_the_example_gives_what_it_shows(name):
    names = {"numpy": numpy, "tadwise": tadwise}
    example = doctest.DocTestParser().get_doctest(
        getattr(tadwise, name).__doc__, names, name, "", 0
    )
    outcome = doctest.DocTestRunner(verbose=False).run(example)
    assert outcome.attempted > 0 and outcome.failed == 0
