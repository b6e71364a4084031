"""The methods of `AsyncClient`. Type checkers read them from methods.pyi."""

from executor.client import Client
from executor.client.aio.mirror import mirror_of

AsyncMethods = mirror_of(Client)
