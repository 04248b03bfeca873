"""The suite of all stores, on two shards of ClickHouse."""
import functools

import pytest

import store_suite
from store_suite import *  # noqa: F401, F403


def long(test):
    """A copy, so that the mark stays off the test where it runs on SQLite."""
    return pytest.mark.long(functools.wraps(test)(lambda **fixtures: test(**fixtures)))


# Each of these takes ClickHouse ten seconds or more.
test_an_export_gives_the_same_reports_at_the_finest_level_left = long(
    store_suite.test_an_export_gives_the_same_reports_at_the_finest_level_left)
test_groups_and_their_coverage_outlive_the_hosts_data = long(
    store_suite.test_groups_and_their_coverage_outlive_the_hosts_data)
test_an_import_that_is_killed_can_be_done_again = long(store_suite.test_an_import_that_is_killed_can_be_done_again)
