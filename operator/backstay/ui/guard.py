"""Who may use the dashboard: its own page, in the browser that was given this launch's token.

The token travels in a header and never in a cookie, which a browser would also send to every other port
on this host. The static files hold no data and need no token.
"""

import hmac
import re

from aiohttp import web
from aiohttp.typedefs import Handler

# Any port, so that the dashboard can be reached through an SSH tunnel.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]{1,5})?")

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def protect(app: web.Application, token: str) -> None:
    expected = f"Bearer {token}".encode()

    @web.middleware
    async def gate(request: web.Request, handler: Handler) -> web.StreamResponse:
        # A site that points its own name at 127.0.0.1 still sends that name.
        if not _LOOPBACK.fullmatch(host := request.headers.get("Host", "")):
            raise web.HTTPForbidden(text="the dashboard answers only as 127.0.0.1 or localhost")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="the dashboard answers only its own page")
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if request.match_info.route.name not in ("page", "static") and not hmac.compare_digest(
            given, expected
        ):
            raise web.HTTPUnauthorized(text="open the address that the command printed: it holds the token")
        return await handler(request)

    app.middlewares.insert(0, gate)
    app.on_response_prepare.append(_add_headers)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
