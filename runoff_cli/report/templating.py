"""Rendering of the HTML templates."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render_template(template_name: str, **values: Any) -> str:
    """Render a Jinja template, HTML-escaping every value.

    Parameters
    ----------
    template_name
        The name of a file in `templates/`.
    **values
        The template's variables. Using one that is not passed is an error.

    Returns
    -------
    str
        The HTML.
    """
    environment = Environment(loader=PackageLoader("runoff_cli.report"), autoescape=True, undefined=StrictUndefined)
    return environment.get_template(template_name).render(**values)
