"""This service turns `POST /flags` into a plan, and reports on the plan at `GET /flags/ID`."""

from examples.server import Call, JsonServer, Reply
from executor import BadInput, Client, NotFound, Refused, Unreachable

_STATUSES = ((NotFound, 404), (BadInput, 422), (Refused, 409), (Unreachable, 503))


class FlagService(JsonServer):
    def __init__(self, client: Client) -> None:
        super().__init__()
        # One client serves all of the service's threads.
        self._client = client

    def answer(self, call: Call) -> Reply:
        try:
            if call.method == "GET":
                plan = self._client.status(call.path.removeprefix("/flags/"))
                return Reply({"status": plan.status, "counts": plan.counts})
            # Passing on the caller's idempotency key makes a repeated request return the same plan.
            plan = self._client.submit(
                _plan(call.body["flag"], call.body["tenants"]), key=call.idempotency_key
            )
            return Reply({"id": plan.id}, 202, {"Location": f"/flags/{plan.id}"})
        except (BadInput, Refused, Unreachable) as error:
            status = next(status for kind, status in _STATUSES if isinstance(error, kind))
            return Reply({"error": str(error)}, status)


def _plan(flag: str, tenants: list[str]) -> dict[str, object]:
    # Pass the caller's input only as data. Inside a step, it would be rendered as a template. Passed directly
    # as `tenants`, a string would be read as a file or a URL.
    step = {
        "type": "redis_write",
        "op": "sadd",
        "key": "demo:flags:{{ tenant.id }}",
        "value": "{{ vars.flag }}",
    }
    return {
        "name": "enable-flag",
        "version": "1",
        "tenants": [{"id": tenant} for tenant in tenants],
        "vars": {"flag": flag},
        "stages": [{"name": "enable", "steps": [step]}],
    }
