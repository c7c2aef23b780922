"""The dashboard: a page of plain HTML, CSS and JavaScript modules in `static/`, and the data that it asks for."""

from berth.services.gateway.dashboard.routes import mount

__all__ = ["mount"]
