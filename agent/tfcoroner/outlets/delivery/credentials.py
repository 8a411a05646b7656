"""Reads a bucket's credentials as people keep them. No message quotes what the file holds."""

import configparser
import os
from pathlib import Path

import msgspec
from msgspec import Struct

from tfcoroner.errors import UserError
from tfcoroner.model.json_errors import BAD_JSON
from tfcoroner.outlets.secret_files import locate, read_secret
from tfcoroner.settings import Settings, expand_home

SETTING = "upload_credentials_file"
_NO_PROFILE = "\0"
_AWS_ENVIRONMENTS = (
    ("AWS_ACCESS_KEY_ID",),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)
"""obstore takes credentials from the environment only if one of these sets of variables is complete."""
_NEEDS_THE_AWS_CLI = ("role_arn", "credential_process", "sso_session", "sso_start_url")
_EXPORT = "Put its keys in the environment with `aws configure export-credentials --format env`."


class Credentials(Struct):
    config: dict[str, str] = {}
    """By obstore's names."""
    is_profile: bool = False
    """A profile is shared with other programs, so it may hold names that obstore does not know."""


class _GoogleFile(Struct):
    type: str = "service_account"


def read_credentials(settings: Settings, cloud: str) -> Credentials:
    """With none, obstore looks in the environment, and then asks for the machine's role."""
    path = locate(settings.upload_credentials_file, "upload_credentials")
    if path is None:
        return _shared_aws_credentials() if cloud == "s3" else Credentials()
    text = read_secret(path, SETTING)
    if cloud == "gcs" and text.startswith("{"):
        return Credentials(_google_config(text, path))
    profiles = _profiles(text, path)
    if cloud == "s3":
        return _aws_credentials(profiles, path, _wanted_profile())
    return Credentials(profiles[_choose(profiles, path, None)])


def _wanted_profile() -> str | None:
    return os.environ.get("AWS_PROFILE") or os.environ.get("AWS_DEFAULT_PROFILE") or None


def _shared_aws_credentials() -> Credentials:
    """Unless AWS_PROFILE asks for it, a file that is of no use leaves the machine's role to be tried."""
    if any(all(map(os.environ.get, names)) for names in _AWS_ENVIRONMENTS):
        return Credentials()
    wanted = _wanted_profile()
    try:
        path = expand_home(os.environ.get("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials")
        if os.access(path, os.F_OK):
            profiles = _profiles(read_secret(path, "AWS's credentials file"), path)
            return _aws_credentials(profiles, path, wanted or "default")
    except UserError:
        if wanted:
            raise
    return Credentials()


def _aws_credentials(profiles: dict[str, dict[str, str]], path: Path, wanted: str | None) -> Credentials:
    profile = _choose(profiles, path, wanted)
    config = {
        name.removeprefix("aws_"): value for name, value in profiles[profile].items() if name != "output"
    }
    is_profile = profile != _NO_PROFILE
    where = f"The profile [{profile}] in {path}" if is_profile else str(path)
    if is_profile and (name := next(filter(config.get, _NEEDS_THE_AWS_CLI), None)):
        raise UserError(f"{where} uses {name}, which tfcoroner cannot follow. {_EXPORT}")
    if not (config.get("access_key_id") and config.get("secret_access_key")):
        raise UserError(f"{where} needs both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    if older_name := config.pop("security_token", None):
        config.setdefault("session_token", older_name)
    return Credentials(config, is_profile)


def _choose(profiles: dict[str, dict[str, str]], path: Path, wanted: str | None) -> str:
    if wanted and list(profiles) != [_NO_PROFILE]:
        if wanted not in profiles:
            raise UserError(
                f"{path} has no profile [{wanted}], which AWS_PROFILE names. Add it, or unset that."
            )
        return wanted
    if len(profiles) != 1 and "default" not in profiles:
        raise UserError(
            f"{path} must hold one set of keys, or a [default] profile. AWS_PROFILE picks another."
        )
    return "default" if "default" in profiles else next(iter(profiles))


def _profiles(text: str, path: Path) -> dict[str, dict[str, str]]:
    """Reads NAME=VALUE lines, as in a shell's environment file or in ~/.aws/credentials."""
    parser = configparser.ConfigParser(
        delimiters="=", interpolation=None, inline_comment_prefixes="#", default_section="\1"
    )
    lines = (line.strip().removeprefix("export ") for line in text.splitlines())
    try:
        parser.read_file([f"[{_NO_PROFILE}]", *lines])
    except configparser.Error:
        raise UserError(f"{path} must be lines of NAME=VALUE, with each name and profile once.") from None
    return {
        profile.removeprefix("profile ").strip(): {name: value.strip("\"'") for name, value in values.items()}
        for profile, values in parser.items()
        if values
    }


def _google_config(text: str, path: Path) -> dict[str, str]:
    try:
        kind = msgspec.json.decode(text, type=_GoogleFile).type
    except BAD_JSON:
        raise UserError(f"{path} is not whole JSON. Download the service account's key again.") from None
    if kind == "service_account":
        return {"service_account_key": text}
    if kind == "authorized_user":
        return {"application_credentials": str(path)}
    known = kind if kind in ("external_account", "impersonated_service_account") else "another"
    raise UserError(
        f"{path} holds Google credentials of {known} type, which tfcoroner cannot use. "
        "Give a service account's key, or no file, to use the machine's own account."
    )
