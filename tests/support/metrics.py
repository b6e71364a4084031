from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from executor.api.metrics import FleetCollector


def samples(text):
    """By name without `executor_`, and the labels' values: `tasks FAILED`."""
    return {
        " ".join([it.name.removeprefix("executor_"), *it.labels.values()]): it.value
        for family in text_string_to_metric_families(text)
        for it in family.samples
    }


def scrape(client):
    return samples(generate_latest(FleetCollector(client._system.get())).decode())


def having(found, name):
    """The values of one metric that are not 0, by label."""
    return {key.partition(" ")[2]: it for key, it in found.items() if key.split()[0] == name and it}
