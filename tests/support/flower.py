"""Reads Flower's API."""

import re
from contextlib import suppress

import urllib3


def flower_api(process, port, path, method="GET"):
    """Returns the JSON that Flower answers, or None if it is down or does not answer 200."""
    login = re.search(r"user (\w+), password (\S+)\)", process.logs())
    headers = urllib3.make_headers(basic_auth=login and ":".join(login.groups()))
    with suppress(urllib3.exceptions.HTTPError):
        answer = urllib3.request(
            method, f"http://127.0.0.1:{port}/api/{path}", headers=headers, retries=False
        )
        if answer.status == 200:
            return answer.json()
    return None


def flower_tasks(process, port):
    if (tasks := flower_api(process, port, "tasks")) is None:
        return None
    return {
        (task["name"], task["args"], task["state"], task["result"] or task["exception"])
        for task in tasks.values()
    }
