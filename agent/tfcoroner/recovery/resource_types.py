"""Tells the resource types that stand for nothing in any cloud."""

_PROVIDERS_WITH_NO_API = ("null_", "random_", "time_", "tls_")


def lives_only_in_state(resource_type: str | None) -> bool:
    """Whether the object is nothing but its entry in the state, as a `time_sleep` is."""
    return resource_type == "terraform_data" or (resource_type or "").startswith(_PROVIDERS_WITH_NO_API)


def is_in_a_cloud(resource_type: str | None) -> bool:
    """Whether an object that the state lacks can be looked for. A local file is simply written again."""
    return not (
        lives_only_in_state(resource_type) or (resource_type or "").startswith(("local_", "archive_"))
    )
