"""Imitates Nacos, as its documentation and its source describe it."""

from secrets import token_hex
from urllib.parse import parse_qsl, urlsplit

from tests.support.target import Reply, Target

PASSWORD = "p&ss w0rd"


class Nacos(Target):
    def __init__(self, *apis, absent=404):
        """Serves the given `apis`. Nacos 1 and 2 have v1, Nacos 3.2 has v3, and those in between have both.

        `absent` is the status that answers a call to a missing API. It differs between releases.
        """
        super().__init__()
        # `registered` has the instances by namespace, group and service.
        self.registered, self.tokens = {}, set()
        # A service has no protection threshold until someone edits it.
        self.protect_threshold = None
        # Whether the user may read the admin API.
        self.admin = False
        if "v1" in (apis or ["v1"]):
            self.on("/nacos/v1/auth/login", self._login)
            self.on("/nacos/v1/ns/instance/list", self._list_v1)
        if "v3" in apis:
            self.on("/nacos/v3/auth/user/login", self._login)
            self.on("/nacos/v3/client/ns/instance/list", self._list_v3)
            self.on("/nacos/v3/admin/ns/instance/list", self._list_for_admin)
        self.on("/", Reply(absent))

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

    def _list_v1(self, seen):
        return self._list(
            seen, lambda hosts, protected: {"hosts": hosts, "reachProtectionThreshold": protected}
        )

    def _list_v3(self, seen):
        """Lists the instances. Unlike v1, v3 does not say whether the protection threshold was reached."""
        return self._list(seen, lambda hosts, protected: {"code": 0, "data": hosts})

    def _list_for_admin(self, seen):
        """Lists the instances with their real health, whatever the protection threshold."""
        return Reply(200, {"code": 0, "data": self._registered_for(seen)}) if self.admin else Reply(403)

    def _registered_for(self, seen):
        query = dict(parse_qsl(urlsplit(seen.path).query))
        namespace, group = query.get("namespaceId", "public"), query.get("groupName", "DEFAULT_GROUP")
        return self.registered.get((namespace, group, query["serviceName"]), [])

    def _list(self, seen, body):
        query = dict(parse_qsl(urlsplit(seen.path).query))
        if query.get("accessToken") not in self.tokens:
            return Reply(403, b"token invalid!")
        hosts = [host for host in self._registered_for(seen) if host["enabled"]]
        healthy, threshold = sum(host["healthy"] for host in hosts), self.protect_threshold
        protected = bool(hosts) and threshold is not None and healthy / len(hosts) <= threshold
        return Reply(
            200, body([{**host, "healthy": host["healthy"] or protected} for host in hosts], protected)
        )
