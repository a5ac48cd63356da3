"""A step whose program is a server."""

from pydantic import Field

from backstay.api.base import Model, Object


class Daemon(Model):
    """The step completes once its server is ready, and the server stays until the run ends."""

    port: int = Field(ge=1, le=65_535)
    """The port that it listens on. It is ready once that accepts a connection."""
    path: str | None = Field(None, max_length=1024, pattern=r"^/[!-~]*$")
    """If set, it is ready once an HTTP GET of this path gives 2xx or 3xx."""

    def output(self, host: str) -> Object:
        authority = f"[{host}]" if ":" in host else host
        return {"host": host, "port": self.port, "url": f"http://{authority}:{self.port}"}
