"""The chat and mail addresses of `approvals.notify`, reached through Apprise."""

import asyncio
from typing import TYPE_CHECKING

from threadkeep.settings.access import NoticeTarget
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project

if TYPE_CHECKING:
    from apprise import Apprise


def _service_of(target: NoticeTarget) -> "Apprise":
    # Only now: loading its plugins takes over a second, and most projects have no use for them.
    from apprise import Apprise, AppriseAsset

    asset = AppriseAsset(app_id="Threadkeep", app_desc="Threadkeep")
    services = Apprise(asset=asset)
    services.add([target.url.get_secret_value()])
    return services


def require_usable_targets(project: Project) -> None:
    """Raises ConfigError, which leaves out the URL since that is its secret."""
    for index, target in enumerate(project.approvals.notify):
        if not len(_service_of(target)):
            raise project.error(
                ("approvals", "notify", index, "url"),
                "this is not a URL that Apprise can send to. It takes, for example, the address of a Slack "
                "webhook, or mailtos://user:password@example.com?to=finance@example.com",
            )


def link_warnings(settings: Settings, project: Project) -> list[str]:
    if not project.approvals.notify or settings.public_url:
        return []
    return [
        "approvals.notify is set, but THREADKEEP_PUBLIC_URL is not, so the links in notices open only on "
        "this machine. Set it to the address at which approvers reach this server."
    ]


async def send(target: NoticeTarget, title: str, lines: list[str], link: str | None = None) -> bool:
    """Whether the service took it. Apprise logs why not. The lines must hold no markup."""

    def notify() -> bool:
        services = _service_of(target)
        # For one that takes only Markdown, such as Teams, Apprise would escape the link and so break it.
        if link and services[0].notify_format == "markdown":
            body, kind = "\n\n".join([*lines, f"[Review it]({link})"]), "markdown"
        else:
            body, kind = "\n".join([*lines, f"Review it: {link}"] if link else lines), "text"
        return bool(services.notify(body, title, body_format=kind))

    return await asyncio.to_thread(notify)
