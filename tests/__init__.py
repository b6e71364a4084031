import sys

# Workers import modules of tests/support too, and have no use for pytest.
if pytest := sys.modules.get("pytest"):
    pytest.register_assert_rewrite("tests.support")
