"""A page on which people vote, or enter readings."""

from kpm.app.web.server import serve

__all__ = ["serve"]
