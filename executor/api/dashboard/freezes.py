"""The page that lists freezes, and its forms to add and lift one."""

from fastapi import Request, Response

from executor.api.callers import Operator, Viewer
from executor.api.dashboard.cookies import Form
from executor.api.dashboard.pages import redirect, render
from executor.api.pools import RequestKind
from executor.api.routing import pooled_router, runs_as
from executor.domain.errors import BadInput, Refused

router = pooled_router(prefix="/freezes")


@router.get("")
def freezes(caller: Viewer, request: Request) -> Response:
    return render(request, "freezes", freezes=caller.client.freezes.list())


@router.get("/add", name="freeze.add")
@runs_as(RequestKind.CONTROL)
def ask_add(caller: Operator, request: Request) -> Response:
    return render(request, "ask_freeze", typed={}, error=None)


@router.post("/add", name="freeze.add")
@runs_as(RequestKind.CONTROL)
def add(caller: Operator, request: Request, form: Form) -> Response:
    def field(name: str) -> str | None:
        return form.get(name, "").strip() or None

    patterns = [pattern.strip() for pattern in form.get("tenants", "").split(",") if pattern.strip()]
    try:
        freeze = caller.client.freezes.add(
            field("name") or "",
            reason=field("reason") or "",
            from_=field("from"),
            until=field("until"),
            timezone=field("timezone") or "UTC",
            tenants=patterns or None,
            scope=field("scope"),
        )
    except (BadInput, Refused) as error:
        return render(request, "ask_freeze", 422, typed=form, error=str(error))
    return redirect(
        request, "/freezes", f"Freeze {freeze.name} is {'in force' if freeze.active else 'added'}."
    )


@router.get("/lift", name="freeze.lift")
@runs_as(RequestKind.CONTROL)
def ask_lift(caller: Operator, request: Request, name: str = "") -> Response:
    freeze = next((freeze for freeze in caller.client.freezes.list() if freeze.name == name), None)
    if freeze is None:
        return redirect(request, "/freezes", "That freeze has ended, or has been lifted.")
    return render(request, "ask_lift", freeze=freeze)


@router.post("/lift", name="freeze.lift")
@runs_as(RequestKind.CONTROL)
def lift(caller: Operator, request: Request, form: Form) -> Response:
    request.state.back = "/freezes"
    lifted = caller.client.freezes.lift(form.get("name", ""), reason=form.get("reason", "").strip() or None)
    return redirect(request, "/freezes", f"Freeze {lifted.name} is lifted.")
