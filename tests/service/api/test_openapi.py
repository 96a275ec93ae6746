import subprocess
import sys
from pathlib import Path

from tests.support.logs import as_requested, shop_users
from tests.support.servers import service

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)
# Names and ids that exist, so that most requests get past a 404.
CONFIG = """
[parameters]
"path.name" = "example"
"path.id" = "example"
"""


def test_no_generated_request_gets_a_500_or_an_answer_off_its_schema(store, tmp_path):
    (tmp_path / "known.toml").write_text(CONFIG)
    with service(store, tmp_path, api_keys="key") as client:
        client.headers["authorization"] = "Bearer key"
        terms = {"offers": {"c5": {"cost": 5}}, "budget": 50_000, "audience": 200_000}
        client.put("/campaigns/example", json=terms).raise_for_status()
        sent = {"campaign": "example", "users": as_requested(shop_users(50))}
        client.post("/assign", json=sent).raise_for_status()
        command = ["run", f"{client.base_url}/openapi.json", "--header=Authorization: Bearer key"]
        command += [f"--checks={','.join(CHECKS)}", "--seed=0", "--generation-database=none"]
        command += ["--max-examples=60", "--suppress-health-check=all"]
        for options, phases in (
            (["--config-file=known.toml"], "examples,coverage,fuzzing"),
            ([], "fuzzing"),
        ):
            done = subprocess.run(
                [
                    Path(sys.executable).with_name("schemathesis"),
                    *options,
                    *command,
                    f"--phases={phases}",
                ],
                cwd=tmp_path,
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stdout + done.stderr
        counted = client.get("/metrics").text
    assert 'route="/uplift",status="422"' in counted
    assert 'route="/campaigns/{name}/readout",status="200"' in counted
    assert 'status="50' not in counted
