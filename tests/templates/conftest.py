from tests.support.plan_files import problems, read

__all__ = ["problems", "read"]
