"""Write the results of /uplift and /assign as JSON or as Arrow, whichever the request wants."""

import json
import re
from collections.abc import Mapping

import polars as pl
from starlette.responses import Response

from idum.allocation import Allocation
from idum_service.api.media_types import ARROW
from idum_service.api.raw_request import RawRequest
from idum_service.api.responses import SUMMARY_HEADER, JsonResponse, encode_json
from idum_service.api.schemas.scores import UpliftResponse
from idum_service.campaigns.assignment.requests import CampaignAnswer
from idum_service.scoring.results import Uplifts

DECISION_COLUMNS = pl.Schema(
    {
        "id": pl.String,
        "offer": pl.String,
        "cost": pl.Float64,
        "uplift": pl.Float64,
        "reason": pl.String,
        "detail": pl.String,
        "new": pl.Boolean,
    }
)


def uplift_response(request: RawRequest, uplifts: Uplifts) -> Response:
    version = uplifts.manifest.version
    if request.wants_arrow:
        return _arrow_response({"model": version}, uplifts.table())
    body: UpliftResponse = {"model": version, "results": uplifts.results()}
    return JsonResponse(body)


def allocation_response(request: RawRequest, allocation: Allocation) -> Response:
    if request.wants_arrow:
        return _arrow_response(allocation.summary(), allocation.assignments)
    # Filled a column at a time, which is faster. A null is left out, except as the offer.
    columns = allocation.assignments.to_dict(as_series=False)
    assignments: list[dict[str, object]] = [{} for _ in columns["offer"]]
    for name, values in columns.items():
        for assignment, value in zip(assignments, values, strict=True):
            if value is not None or name == "offer":
                assignment[name] = value
    return JsonResponse({**allocation.summary(), "assignments": assignments})


def campaign_response(request: RawRequest, result: CampaignAnswer) -> Response:
    if not request.wants_arrow:
        return JsonResponse(result)
    new = set(result["new"])
    rows = [
        {**row, "cost": float(row["cost"]), "new": row["id"] in new}
        for row in result["assignments"]
    ]
    summary = {key: value for key, value in result.items() if key not in ("new", "assignments")}
    return _arrow_response(summary, pl.DataFrame(rows, DECISION_COLUMNS))


def _arrow_response(summary: Mapping[str, object], rows: pl.DataFrame) -> Response:
    """The summary goes in a header, as JSON. Its text is escaped to printable ASCII."""
    stream = rows.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()
    text = encode_json(summary).decode()
    header = re.sub("[^ -~]", lambda found: json.dumps(found[0])[1:-1], text)
    return Response(stream, headers={SUMMARY_HEADER: header}, media_type=ARROW)
