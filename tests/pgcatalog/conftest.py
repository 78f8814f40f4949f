import pytest

pytest.register_assert_rewrite("tests.pgcatalog.shop")

from tests.pgcatalog.shop import both, pg_shop, shop  # noqa: E402, F401
