"""An incident as a Slack message. A job's text goes only where Slack reads no markup and makes no link."""

from tfcoroner.model.incident import RedactedIncident

_MAX_SECTION_CHARACTERS = 3000
_MOST_LINES = 3


def slack_message(incident: RedactedIncident) -> dict[str, object]:
    ci = incident.run.ci
    place = [incident.host.name, *((ci.project, ci.job, ci.url) if ci else ())]
    sections = [
        incident.summary,
        "\n".join(f"Hazard: {hazard.text}" for hazard in incident.hazards[:_MOST_LINES]),
        "\n".join(f"• {advice}" for advice in incident.advice[:_MOST_LINES]),
    ]
    return {
        # The notification's text is read as markup, so it holds nothing that a job chose.
        "text": f"Terraform incident {incident.id}: {incident.cause}",
        "unfurl_links": False,
        "blocks": [
            {"type": "header", "text": _plain(f"Terraform incident: {incident.cause}")},
            *({"type": "section", "text": _plain(text)} for text in sections if text),
            {
                "type": "context",
                "elements": [
                    _plain(" · ".join(filter(None, place))),
                    _plain(f"tfcoroner show {incident.id}"),
                ],
            },
        ],
    }


def _plain(text: str) -> dict[str, object]:
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;") or "-"
    if len(escaped) > _MAX_SECTION_CHARACTERS:
        escaped = escaped[: _MAX_SECTION_CHARACTERS - 1] + "…"
    return {"type": "plain_text", "text": escaped, "emoji": False}
