"""The page at `/docs`, which lists a model's fields and sends a request. It needs no network."""

import json
from html import escape
from typing import Any

from churncore.artifacts.manifest import Manifest
from serving.online.instances import Parameters

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>churncast</title>
<style>
body {{ max-width: 48rem; margin: auto; padding: 1rem; font: 16px/1.5 system-ui, sans-serif; }}
table {{ width: 100%; border-collapse: collapse; }}
th, td {{ padding: .3rem .5rem; border-bottom: 1px solid #e7eaef; text-align: left; }}
td:first-child {{ width: 45%; font-family: monospace; }}
td, pre {{ overflow-wrap: anywhere; white-space: pre-wrap; }}
textarea {{ box-sizing: border-box; width: 100%; height: 20rem; }}
</style>
<h1>churncast</h1>
<p>Send customers to <code>POST /predict</code> as JSON, and get each one's risk of leaving.
<code>GET /health</code> answers once the model is loaded, and
<a href="openapi.json">openapi.json</a> describes both.</p>
<h2>Try it</h2>
<textarea id="request" aria-label="The request" spellcheck="false">{example}</textarea>
<p><button id="send">Send</button></p>
<pre id="reply" aria-live="polite"></pre>
<h2>The fields of an instance</h2>
<table>{fields}</table>
<h2>Parameters</h2>
<table>{parameters}</table>
<script>
const element = id => document.getElementById(id);
element("send").onclick = async () => {{
  const reply = await fetch("predict", {{method: "POST", body: element("request").value}});
  element("reply").textContent = JSON.stringify(await reply.json(), null, 2);
}};
</script>
</html>
"""


def docs_page(manifest: Manifest, example: dict[str, Any]) -> str:
    """Write the page for a model, with `example` as the request that it starts with."""
    schema = manifest.table.feature_source.input_schema
    kinds = {"number": "A number, or null.", "category": "Text, or null."}
    meanings = {name: f"The {role} column." for role, name in schema.columns.roles.items()}
    meanings |= {feature.name: kinds[feature.kind] for feature in schema.features}
    return _PAGE.format(
        example=escape(json.dumps(example, indent=2, ensure_ascii=False)),
        fields=_rows(meanings),
        parameters=_rows({n: f.description or "" for n, f in Parameters.model_fields.items()}),
    )


def _rows(cells: dict[str, str]) -> str:
    return "".join(
        f"<tr><td>{escape(name)}</td><td>{escape(text.replace('`', ''))}</td></tr>"
        for name, text in cells.items()
    )
