"""Renders a gate's templates. A gate that reads the tenant's fields has one rendering for each value."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from executor.domain.gates.spec import GateSpec
from executor.gates.prometheus import Server
from executor.templates.find import templates_in
from executor.templates.quoting import Quoting
from executor.templates.render import Variables, references, render

# The most renderings that a gate may have. Each takes two requests at every look.
RENDERINGS = 100


@dataclass(frozen=True)
class Rendering:
    query: str
    # The fields of a Server.
    server: Mapping[str, Any]


def render_gate(gate: GateSpec, variables: Variables) -> Rendering:
    """Raises RenderError."""
    server = {key: render(value, variables, Server.quoting[key]) for key, value in gate.server_fields.items()}
    return Rendering(render(gate.query, variables, Quoting.PROMQL), server)


def templates_of(gate: GateSpec) -> list[str]:
    return [template for _, template in templates_in([gate.query, gate.server_fields], ())]


def reads_tenant(gate: GateSpec) -> bool:
    return any("tenant" in references(template).fields for template in templates_of(gate))
