"""The Jupyter Server extension: datasets over HTTP, under `/oryx/datasets`.

Every server loads this module as it starts, so the datasets package is imported only on first use.
"""

from __future__ import annotations

import asyncio
import io
import json
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.utils import url_path_join
from tornado import web

from oryxnb.errors import OryxError
from oryxnb.notebook.server.warmup import WarmUp

if TYPE_CHECKING:
    from oryxnb.datasets.importing.imports import Import
    from oryxnb.notebook.server.service import Service

LARGEST_UPLOAD = 2 * 10**9
LARGEST_FORM = 100 * 10**6  # a form is parsed in memory; a plain body goes straight to disk
_NO_USER = "The token is missing or wrong. Send Jupyter's token in the header 'Authorization: token ...'."

Result = TypeVar("Result")


class _Handler(APIHandler):
    # Datasets are files in the server's folder, so whoever may not read or write those may not have these.
    auth_resource = "contents"

    async def call(self, work: Callable[[Service], Result]) -> Result:
        """Do the work off the server's loop, and turn our errors into HTTP's."""

        def in_thread() -> Result:
            from oryxnb.notebook.server.service import Service, status_of

            try:
                return work(Service(Path(self.settings["oryxnb_root"])))
            except OryxError as error:
                raise web.HTTPError(status_of(error), "%s", str(error)) from error

        try:
            return await asyncio.to_thread(in_thread)
        finally:
            self.settings["oryxnb_warm_up"].after_request()

    async def answer(self, work: Callable[[Service], str]) -> None:
        await self.finish(await self.call(work))

    def check_xsrf_cookie(self) -> None:
        # Tornado asks once before Jupyter has looked for a user, and Jupyter asks again afterwards.
        if getattr(self, "_jupyter_current_user", True) is None:
            raise web.HTTPError(403, _NO_USER)
        super().check_xsrf_cookie()

    def get_login_url(self) -> str:
        raise web.HTTPError(403, _NO_USER)

    def parameters(self) -> dict[str, list[str]]:
        names = self.request.arguments.keys() - {"token", "_xsrf"}
        # JupyterLab adds the time, with no value, to each request.
        return {name: self.get_arguments(name, strip=False) for name in names if not name.isdecimal()}

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        error = kwargs.get("exc_info", [None, None])[1]
        has_cause = isinstance(error, web.HTTPError) and error.log_message
        message = error.log_message % error.args if has_cause and error.args else has_cause
        if self.request.method == "POST":  # Tornado hangs up when it has left a body unread
            self.set_header("Connection", "close")
        self.finish(json.dumps({"message": message or HTTPStatus(status_code).phrase}))


@web.stream_request_body
class DatasetsHandler(_Handler):
    job: Import | None = None
    form: io.BytesIO | None = None
    received = 0
    awaits_xsrf = False

    def check_xsrf_cookie(self) -> None:
        try:
            super().check_xsrf_cookie()
        except web.HTTPError as error:
            if error.status_code != 403 or not (self.current_user and self._has_form()):
                raise
            self.awaits_xsrf = True  # it may be a field of the form, which has yet to arrive

    def _has_form(self) -> bool:
        is_form = self.request.headers.get("Content-Type", "").startswith("multipart/form-data")
        return is_form and self.request.method == "POST"

    async def prepare(self) -> None:  # type: ignore[override]
        await cast(Awaitable[None], super().prepare())
        if self.request.method == "POST" and not self._finished:
            await cast(Awaitable[None], self._admit())

    @web.authenticated
    @authorized
    async def _admit(self) -> None:
        """Everything that can be refused is, before the body is read."""
        if self._has_form():
            self.form = io.BytesIO()
        declared = self.request.headers.get("Content-Length", "")
        self._check_size(int(declared) if declared.isdecimal() else 0)
        self.request.connection.set_max_body_size(2**62)  # type: ignore[union-attr]
        parameters = self.parameters()
        self.job = await self.call(lambda service: service.begin_upload(parameters))

    def _check_size(self, size: int) -> None:
        limit = self.settings.get("oryxnb_upload_limit", LARGEST_UPLOAD)
        if size > limit:
            raise web.HTTPError(
                413, f"An upload can be {limit:,} bytes at most. Compress it, or import it in a notebook."
            )
        if self.form and size > LARGEST_FORM:
            raise web.HTTPError(
                413, f"A form can be {LARGEST_FORM:,} bytes at most. Send the file as the body itself."
            )

    def data_received(self, chunk: bytes) -> None:
        if self.job is None:
            return
        self.received += len(chunk)
        try:
            self._check_size(self.received)  # a chunked request does not declare its size
            if self.form:
                self.form.write(chunk)
            else:
                with self.job.spool.open("ab") as spool:
                    spool.write(chunk)
        except (web.HTTPError, OSError) as error:
            refusal = error if isinstance(error, web.HTTPError) else web.HTTPError(507, "%s", error.strerror)
            self.send_error(refusal.status_code, exc_info=(type(refusal), refusal, None))

    @web.authenticated
    @authorized
    async def get(self) -> None:
        await self.answer(lambda service: service.listing())

    @web.authenticated
    @authorized
    async def post(self) -> None:
        job, self.job = self.job, None
        if job is None:
            return
        with job.abandoned_on_error():
            parameters = {**await self._form_fields(job), **self.parameters()}
            info = await self.call(lambda service: service.finish_upload(job, parameters))
        self.set_status(202)
        self.set_header("Location", url_path_join(self.base_url, "oryx/datasets", info["id"]))
        await self.finish(json.dumps(info))

    async def _form_fields(self, job: Import) -> dict[str, list[str]]:
        if not self.form:
            return {}
        content_type, form = self.request.headers["Content-Type"], self.form.getvalue()
        fields = await self.call(lambda service: service.take_form(job, content_type, form))
        sent = [value.encode() for value in fields.pop("_xsrf", [])]
        if self.awaits_xsrf:
            self.request.arguments["_xsrf"] = sent
            super().check_xsrf_cookie()
        return fields

    def on_finish(self) -> None:
        job, self.job = self.job, None
        if job:
            job.abandon()

    def on_connection_close(self) -> None:
        super().on_connection_close()
        self.on_finish()


class DatasetHandler(_Handler):
    @web.authenticated
    @authorized
    async def get(self, name: str) -> None:
        await self.answer(lambda service: service.info(name))

    @web.authenticated
    @authorized
    async def delete(self, name: str) -> None:
        await self.call(lambda service: service.delete(name))
        self.set_status(204)
        await self.finish()


class SummaryHandler(_Handler):
    @web.authenticated
    @authorized
    async def get(self, name: str) -> None:
        parameters = self.parameters()
        await self.answer(lambda service: service.summary(name, parameters))


class RowsHandler(_Handler):
    @web.authenticated
    @authorized
    async def get(self, name: str) -> None:
        parameters = self.parameters()
        await self.answer(lambda service: service.rows(name, parameters))


_ROUTES = {
    "/?": DatasetsHandler,
    "/([^/]+)": DatasetHandler,
    "/([^/]+)/summary": SummaryHandler,
    "/([^/]+)/rows": RowsHandler,
}


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    application = server.web_app
    # That of the notebooks, which FileContentsManager.root_dir may set apart from the server's.
    application.settings["oryxnb_root"] = root = getattr(server.contents_manager, "root_dir", server.root_dir)
    application.settings["oryxnb_warm_up"] = warm_up = WarmUp(Path(root))
    warm_up.at_start()
    base = url_path_join(application.settings["base_url"], "oryx/datasets")
    application.add_handlers(".*$", [(base + route, handler) for route, handler in _ROUTES.items()])
