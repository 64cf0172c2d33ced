"""The shipped strategies keep their promises, and often give the edges."""

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from pallas_sim import strategies


def examples(strategy):
    drawn = []

    # Hypothesis also draws on the constants of whatever modules are loaded, so no seed fixes the
    # examples. There are enough for each edge to be all but certain.
    @hypothesis.settings(database=None, deadline=None, derandomize=True, max_examples=600)
    @hypothesis.given(strategy)
    def collect(value):
        drawn.append(value)

    collect()
    assert all(value.dtype == np.int32 for value in drawn)
    return drawn


def test_lengths_stay_in_range_and_lean_to_the_edges():
    drawn = np.concatenate(examples(strategies.lengths(3, 40_000, least=2, block=16_384)))
    assert (drawn.min(), drawn.max()) == (2, 40_000)
    assert {3, 16_383, 16_384, 16_385, 32_769} <= set(drawn)


@pytest.mark.parametrize("exact", [True, False])
def test_group_sizes_add_up_and_end_next_to_blocks(exact):
    drawn = np.stack(examples(strategies.group_sizes(5, 1000, exact=exact, least=1, block=128)))
    assert (drawn.min(), drawn.sum(axis=1).max()) == (1, 1000)
    assert (drawn.sum(axis=1).min() == 1000) == exact
    assert {127, 0, 1} <= set(drawn.cumsum(axis=1)[:, 1:4].ravel() % 128)


def test_offsets_begin_at_zero_and_never_fall():
    for offsets in examples(strategies.offsets(st.integers(1, 4), 64)):
        assert offsets[0] == 0
        assert offsets[-1] <= 64
        assert (np.diff(offsets) >= 0).all()


@pytest.mark.parametrize("shared", [True, False])
def test_a_page_table_repeats_a_page_only_if_pages_are_shared(shared):
    drawn = np.stack(examples(strategies.page_tables(3, 4, 20, shared=shared)))
    assert (drawn.shape[1:], drawn.min(), drawn.max()) == ((3, 4), 0, 19)
    assert any(len(np.unique(table)) < table.size for table in drawn) == shared


def test_a_token_is_routed_to_different_experts_and_some_experts_get_none_or_all():
    drawn = np.stack(examples(strategies.routing_ids(300, 8, top_k=3, block=128)))
    assert (drawn.shape[1:], drawn.min(), drawn.max()) == ((300, 3), 0, 7)
    assert (np.diff(np.sort(drawn)) > 0).all()
    loads = np.concatenate([np.bincount(ids.ravel(), minlength=8) for ids in drawn])
    assert {0, 1, 129, 300} <= set(loads)
