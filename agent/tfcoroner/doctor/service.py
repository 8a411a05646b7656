"""Checks the daemon, its folder and the files that its settings name."""

import os
import shlex
import shutil
from collections.abc import Callable, Iterator

from tfcoroner.daemon.socket.protocol import Reply, Request, ask
from tfcoroner.doctor.check import Check
from tfcoroner.doctor.sources import start_fix
from tfcoroner.errors import UserError
from tfcoroner.outlets.delivery.otel_settings import check_otel_variables, sends_traces
from tfcoroner.outlets.http.listener import listen, tls_context
from tfcoroner.outlets.secret_files import locate, read_secret
from tfcoroner.phrases import size
from tfcoroner.settings import Settings

LOW_DISK_BYTES = 64 << 20
UPLOAD_SECONDS = 75


def check_daemon(settings: Settings, daemon: Reply | None) -> Iterator[Check]:
    if daemon:
        yield Check("daemon", "ok", f"It answers on {settings.daemon_socket}, and serves {daemon.url}.")
        return
    yield Check("daemon", "warning", f"None answers on {settings.daemon_socket}.", start_fix())
    yield _attempt("listen", f"{settings.listen} is free.", lambda: listen(settings.listen).close())


def check_folder(settings: Settings, daemon: Reply | None) -> Iterator[Check]:
    path = settings.state_path
    quoted = shlex.quote(str(path))
    existing = next(folder for folder in (path, *path.absolute().parents) if os.access(folder, os.F_OK))
    if daemon and daemon.store_problem:
        detail = f"The daemon cannot store incidents: {daemon.store_problem}."
        yield Check("state_dir", "fault", detail, f"Look at: df -h {quoted}; sudo ls -la {quoted}")
    elif not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        fix = f"sudo tfcoroner doctor   (or: sudo install -d -m 700 -o {os.getuid()} {quoted})"
        yield Check("state_dir", "warning" if daemon else "fault", f"This user cannot write to {path}.", fix)
    elif existing == path and path.stat().st_mode & 0o077:
        yield Check("state_dir", "fault", f"Other users can reach {path}.", f"chmod 700 {quoted}")
    elif (free := shutil.disk_usage(existing).free) < LOW_DISK_BYTES:
        detail = f"Only {size(free)} is free for {path}."
        yield Check("state_dir", "fault", detail, f"du -xh {shlex.quote(str(existing))} | sort -h | tail")
    else:
        yield Check("state_dir", "ok", f"{path} can be written, with {size(free)} free.")


def check_files(settings: Settings, daemon: Reply | None) -> Iterator[Check]:
    """A running daemon has passed these checks, perhaps with credentials that only it can see."""
    if not settings.capture_logs:
        yield Check("capture_logs", "off", "Incidents hold no logs.", "Set capture_logs = true.")
    if daemon:
        return
    if token_file := locate(settings.token_file, "token"):
        yield _attempt("token_file", "It can be read.", lambda: read_secret(token_file, "token_file"))
    if settings.tls_cert_file or settings.tls_key_file:
        yield _attempt("tls", "The certificate and its key match.", lambda: tls_context(settings))
    if settings.webhook_url or settings.webhook_url_file:
        from tfcoroner.outlets.delivery.webhook import Webhook

        yield _attempt("webhook", "Its settings are sound. Nothing was sent.", lambda: Webhook(settings))
    if sends_traces(settings):
        yield _attempt("otel", "Its variables are sound. Nothing was sent.", check_otel_variables)


def check_upload(settings: Settings, daemon: Reply | None, *, write: bool) -> Iterator[Check]:
    """A running daemon does the write, since its credentials and its sandbox are the ones that count."""
    from tfcoroner.outlets.delivery.bucket import Bucket

    try:
        if write and daemon:
            reply = ask(settings.daemon_socket, Request(action="try_upload"), UPLOAD_SECONDS)
            yield Check("upload", "ok", f"The daemon wrote {reply.uploaded}.")
        elif write:
            yield Check("upload", "ok", f"This user's credentials wrote {Bucket(settings).try_a_write()}.")
        elif settings.upload_url and not daemon:
            Bucket(settings).check_credentials()
            yield Check("upload", "ok", "Its settings are sound. Nothing was sent: --try-upload does that.")
    except UserError as error:
        yield failed("upload", error)


def failed(name: str, error: UserError) -> Check:
    """Such a message is a cause and then a fix."""
    cause, _, fix = str(error).rpartition(". ")
    return Check(name, "fault", f"{cause}.", fix) if cause else Check(name, "fault", fix)


def _attempt(name: str, success: str, action: Callable[[], object]) -> Check:
    try:
        action()
    except UserError as error:
        return failed(name, error)
    return Check(name, "ok", success)
