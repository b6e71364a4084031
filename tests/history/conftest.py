from tests.ledger.conftest import bench

__all__ = ["bench"]
