"""A migration must do the same to a database whichever release runs it."""

import re
from importlib import import_module, resources

from hypothesis import given
from hypothesis import strategies as st

from idum.tables.ids import canonical
from idum_service.database.joins import loosely

VERSIONS = "idum_service.database.migrations.versions"
PADDING = st.text(" '\"={}\ufeff0.", max_size=2)
CORES = st.one_of(
    st.text("019aZ-@., ", max_size=8),
    st.sampled_from(["1,234,567", "1 234", "Ann@Shop.example", "-7.00"]),
    st.uuids().map(lambda uuid: str(uuid).upper()),
)


def test_no_migration_imports_the_product():
    files = [file for file in resources.files(VERSIONS).iterdir() if file.name.endswith(".py")]
    assert files
    assert [f.name for f in files if re.search(r"(from|import) idum", f.read_text())] == []


@given(st.tuples(PADDING, CORES, PADDING).map("".join))
def test_ids_are_spelt_as_the_migrations_left_them(id):
    """Stored keys are hashes of these spellings, so a change to either needs a new migration."""
    migration = import_module(f"{VERSIONS}.0004_ids_and_spend")
    assert (canonical(id), loosely(id)) == (migration.canonical(id), migration.loosely(id))
