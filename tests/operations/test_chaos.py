import pytest

from benchmarks.chaos import chaos


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
@pytest.mark.sampled(one_in=2)
async def test_nothing_is_lost_repeated_or_unapproved_under_faults(kind, request, tmp_path):
    postgres = request.getfixturevalue("postgres") if kind == "postgres" else None
    result = await chaos(1, 30, tmp_path, postgres, patience=50)
    assert result["failures"] == {}
    assert result["messages"] >= 30 and result["approvals"] and result["alerts"] and result["faults"]["kill"]
