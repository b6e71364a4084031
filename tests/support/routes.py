"""Lists every route of the API and the dashboard, with what a test needs to call it."""

from tests.support.api import TASK, YEARLY, change, schedule

# These routes need no token.
OPEN = {
    "GET /healthz",
    "GET /metrics",
    "GET /openapi.json",
    "GET /sign-in",
    "POST /sign-in",
    "POST /sign-out",
}
ENTITY = {"source_module": "shop", "source_entity_id": "ID"}
# Each route has up to three values: the lowest role that may call it, the method of `Things` (in
# tests/access/test_roles.py) that makes the id, and the body, form or query. "ID" in the last is replaced by
# that id.
API = {
    "GET /me": ("viewer",),
    "POST /plans": ("operator", None, change()),
    "POST /plans/validate": ("operator", None, change()),
    "GET /plans": ("viewer",),
    "GET /plans/{id}": ("viewer", "failed"),
    "GET /plans/{id}/tasks": ("viewer", "failed"),
    "GET /plans/{id}/events": ("viewer", "failed"),
    "GET /tasks/{id}": ("viewer", "letter"),
    "GET /tasks/{id}/events": ("viewer", "letter"),
    "GET /tasks/{id}/logs": ("viewer", "letter"),
    "GET /plans/{id}/logs": ("viewer", "letter"),
    "GET /plans/{id}/outputs": ("viewer", "failed"),
    "GET /plans/{id}/gates": ("viewer", "failed"),
    "GET /plans/{id}/report": ("viewer", "failed"),
    "POST /plans/{id}/verify": ("operator", "completed"),
    "GET /verifications/{id}": ("operator", "verification"),
    "GET /verifications/{id}/tenants": ("operator", "verification"),
    "POST /verifications/{id}/stop": ("operator", "verification"),
    "GET /versions": ("viewer",),
    "GET /versions/counts": ("viewer",),
    "POST /versions/record": ("operator", None, {"name": "schema", "version": "41", "tenants": ["acme"]}),
    "POST /versions/forget": ("operator", "versioned", {"name": "ID"}),
    "POST /plans/{id}/preview": ("operator", "failed", {"action": "retry"}),
    "GET /tenants/{id}": ("viewer", "tenant"),
    "GET /events": ("viewer",),
    "POST /plans/{id}/start": ("operator", "held"),
    "POST /plans/{id}/approve": ("operator", "gated"),
    "POST /plans/{id}/update": ("operator", "held", {"max_concurrency": 3}),
    "POST /plans/{id}/pause": ("operator", "running"),
    "POST /plans/{id}/resume": ("operator", "paused"),
    "POST /plans/{id}/cancel": ("operator", "running"),
    "POST /plans/{id}/retry": ("operator", "failed"),
    "POST /plans/{id}/rollback": ("operator", "failed"),
    "GET /dead-letters": ("viewer",),
    "GET /dead-letters/{id}": ("viewer", "letter"),
    "POST /dead-letters/redrive": ("operator", "failed", {"plan": "ID"}),
    "POST /dead-letters/drop": ("operator", "failed", {"plan": "ID"}),
    "POST /dead-letters/{id}/redrive": ("operator", "letter"),
    "POST /dead-letters/{id}/drop": ("operator", "letter"),
    "POST /schedules": ("operator", None, schedule(task=TASK)),
    "GET /schedules": ("viewer",),
    "GET /schedules/due": ("viewer",),
    "GET /schedules/stats": ("viewer",),
    "POST /schedules/stats/recalculate": ("admin",),
    "GET /schedules/next": ("viewer", None, {"cron": YEARLY}),
    "GET /schedules/{id}": ("viewer", "schedule"),
    "PATCH /schedules/{id}": ("operator", "schedule", {"cron": "0 0 2 1 *"}),
    "DELETE /schedules/{id}": ("operator", "schedule"),
    "POST /schedules/{id}/trigger": ("operator", "schedule"),
    "GET /schedules/{id}/executions": ("viewer", "schedule"),
    "POST /schedules/{id}/pause": ("operator", "schedule"),
    "POST /schedules/{id}/resume": ("operator", "paused_schedule"),
    "POST /schedules/{id}/complete": ("operator", "schedule"),
    "POST /schedules/{id}/cancel": ("operator", "schedule"),
    **{
        f"POST /schedules/{action}": ("operator", "entity", ENTITY)
        for action in ("pause", "resume", "complete", "cancel", "delete")
    },
    "POST /freezes": ("operator", None, {"name": "new", "reason": "why", "scope": "unused"}),
    "GET /freezes": ("viewer",),
    "DELETE /freezes/{id}": ("operator", "freeze"),
    "POST /tokens": ("admin", None, {"name": "new", "role": "viewer"}),
    "GET /tokens": ("admin",),
    "DELETE /tokens/{id}": ("admin", "token"),
    "GET /audit": ("admin",),
    "GET /audit/verify": ("admin",),
}
PAGES = {
    "GET /": ("viewer",),
    "GET /search": ("viewer", "failed", {"q": "ID"}),
    "GET /plans/{id}": ("viewer", "failed"),
    "GET /plans/{id}/tasks": ("viewer", "failed"),
    "GET /tasks/{id}": ("viewer", "letter"),
    "GET /versions": ("viewer",),
    "GET /versions/tenants": ("viewer", "versioned", {"name": "ID"}),
    "GET /tenant": ("viewer", "tenant", {"id": "ID"}),
    "GET /plans/{id}/report": ("viewer", "failed"),
    "GET /plans/{id}/changes": ("viewer", "gated", {"wave": "rest"}),
    "POST /plans/{id}/pause": ("operator", "running"),
    **{f"{method} /plans/{{id}}/start": ("operator", "held") for method in ("GET", "POST")},
    **{f"{method} /plans/{{id}}/resume": ("operator", "paused") for method in ("GET", "POST")},
    "GET /plans/{id}/update": ("operator", "held"),
    "POST /plans/{id}/update": ("operator", "held", {"max_concurrency": "3"}),
    **{f"{method} /plans/{{id}}/drop": ("operator", "letter") for method in ("GET", "POST")},
    **{f"{method} /plans/{{id}}/approve": ("operator", "gated") for method in ("GET", "POST")},
    **{f"{method} /plans/{{id}}/cancel": ("operator", "running") for method in ("GET", "POST")},
    **{f"{method} /plans/{{id}}/retry": ("operator", "failed") for method in ("GET", "POST")},
    **{f"{method} /plans/{{id}}/rollback": ("operator", "failed") for method in ("GET", "POST")},
    "GET /schedules": ("viewer",),
    "GET /schedules/{id}": ("viewer", "schedule"),
    **{
        f"{method} /schedules/{{id}}/{action}": (
            "operator",
            "paused_schedule" if action == "resume" else "schedule",
        )
        for method in ("GET", "POST")
        for action in ("trigger", "pause", "resume", "delete")
    },
    "GET /dead-letters": ("viewer",),
    **{
        f"{method} /dead-letters/{verb}": (
            "operator",
            "failed",
            {"plan": "ID", "code": "BROKEN", "stage": "switch"},
        )
        for method in ("GET", "POST")
        for verb in ("redrive", "drop")
    },
    "GET /freezes": ("viewer",),
    "GET /freezes/add": ("operator",),
    "POST /freezes/add": ("operator", None, {"name": "typed", "reason": "why", "scope": "unused"}),
    **{f"{method} /freezes/lift": ("operator", "freeze", {"name": "ID"}) for method in ("GET", "POST")},
}
