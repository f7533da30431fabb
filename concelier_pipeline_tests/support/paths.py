from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
FIXTURES = CHECKOUT / "seed-data/lnm/v1/fixtures"


def shared(relative):
    """Real data kept beside the checkout. The test is skipped where it is absent."""
    path = CHECKOUT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"no ../shared/{relative}")
    return path
