"""Reads Executor's Prometheus metrics."""

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from executor.api.metrics import FleetCollector


def samples(text):
    """Returns each sample's value by its name (without `executor_`) and labels, as in "tasks FAILED"."""
    return {
        " ".join([sample.name.removeprefix("executor_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def scrape(client):
    return samples(generate_latest(FleetCollector(client._system.get())).decode())


def having(found, name):
    """Returns the non-zero values of one metric, by label."""
    return {key.partition(" ")[2]: value for key, value in found.items() if key.split()[0] == name and value}
