"""Runs a private RabbitMQ node. Its AMQP port, its distribution port and its epmd are all on loopback."""

import socket
from secrets import token_hex

from tests.support.processes import Process, free_port
from tests.support.waiting import until

# Debian's /usr/sbin/rabbitmq-server is a wrapper, which changes the user and uses the system's folders.
_SERVER = "/usr/lib/rabbitmq/bin/rabbitmq-server"
_LOOPBACK = "{127,0,0,1}"


class RabbitMQ(Process):
    ready_prompt = "Server startup complete"

    def __init__(self, folder):
        self.port, self.password, epmd_port = free_port(), token_hex(8), free_port()
        self.address = f"amqp://127.0.0.1:{self.port}//"
        self.url = self.address.replace("://", f"://shop:{self.password}@")
        settings = {
            "listeners.tcp.1": f"127.0.0.1:{self.port}",
            "default_user": "shop",
            "default_pass": self.password,
            "disk_free_limit.absolute": "1MB",
        }
        (folder / "rabbitmq.conf").write_text(
            "".join(f"{key} = {value}\n" for key, value in settings.items())
        )
        (folder / "plugins").write_text("[].")
        erlang = f"-start_epmd false -kernel inet_dist_use_interface {_LOOPBACK} +S 1 +sbwt none"
        env = {
            "HOME": folder,
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": epmd_port,
            "RABBITMQ_NODENAME": f"test-{token_hex(3)}@localhost",
            "RABBITMQ_DIST_PORT": free_port(),
            "RABBITMQ_CONF_ENV_FILE": folder / "rabbitmq-env.conf",
            "RABBITMQ_CONFIG_FILE": folder / "rabbitmq.conf",
            "RABBITMQ_ADVANCED_CONFIG_FILE": folder / "advanced.config",
            "RABBITMQ_ENABLED_PLUGINS_FILE": folder / "plugins",
            "RABBITMQ_MNESIA_BASE": folder / "data",
            "RABBITMQ_LOG_BASE": folder,
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": erlang,
        }
        env = {name: str(value) for name, value in env.items()}
        # The node would otherwise start an epmd that outlives it.
        self._epmd = Process(["epmd"], folder, env)
        try:
            until(lambda: _listens(epmd_port), what="epmd")
            super().__init__([_SERVER], folder, env)
        except BaseException:
            self._epmd.teardown()
            raise

    def teardown(self):
        super().teardown()
        self._epmd.teardown()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
