"""A server that answers as Nacos's open API is documented to, in its versions 1 and 3."""

from secrets import token_hex
from urllib.parse import parse_qsl, urlsplit

from tests.support.target import Reply, Target

PASSWORD = "p&ss w0rd"


class Nacos(Target):
    def __init__(self):
        super().__init__()
        # By namespace, group and service.
        self.registered, self.tokens = {}, set()
        self.on("/nacos/v1/auth/login", self._login)
        self.on("/nacos/v3/auth/user/login", self._login)
        self.on(
            "/nacos/v1/ns/instance/list", self._list(lambda hosts: {"cacheMillis": 10_000, "hosts": hosts})
        )
        self.on("/nacos/v3/client/ns/instance/list", self._list(lambda hosts: {"code": 0, "data": hosts}))

    def register(self, port, service="gateway", group="DEFAULT_GROUP", namespace="public", **keys):
        instance = {"ip": "127.0.0.1", "port": port, "weight": 1.0, "healthy": True, "enabled": True, **keys}
        self.registered.setdefault((namespace, group, service), []).append(instance)

    def _login(self, seen):
        if (seen.method, dict(parse_qsl(seen.body.decode()))) != (
            "POST",
            {"username": "ops", "password": PASSWORD},
        ):
            return Reply(403, b"unknown user!")
        self.tokens.add(token := token_hex(8))
        return Reply(200, {"accessToken": token, "tokenTtl": 18_000, "globalAdmin": False})

    def _list(self, wrap):
        def answer(seen):
            query = dict(parse_qsl(urlsplit(seen.path).query))
            if query.get("accessToken") not in self.tokens:
                return Reply(403, b"token invalid!")
            # It ignores `healthyOnly`, as Nacos does below its protection threshold.
            name = (
                query.get("namespaceId", "public"),
                query.get("groupName", "DEFAULT_GROUP"),
                query["serviceName"],
            )
            return Reply(200, wrap(self.registered.get(name, [])))

        return answer
