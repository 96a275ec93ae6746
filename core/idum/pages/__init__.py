"""Self-contained HTML pages: no script, and nothing fetched. Users' text is always escaped."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


def render(package: str, template: str, **values: Any) -> str:
    """`template` is in `package`'s `templates` folder, and may extend `page.html`."""
    loader = ChoiceLoader([PackageLoader(package), PackageLoader(__name__)])
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values)
