from hypothesis import example, given
from hypothesis import strategies as st

from vigil.db.engine import Bulk, insert_into
from vigil.db.sqlite import Sqlite
from vigil.db.store import open_store
from vigil.times import Clock

STATEMENTS = {
    "insert": insert_into("things", "name text", "ON CONFLICT DO NOTHING"),
    "delete": Bulk("name text", "DELETE FROM things WHERE name IN (SELECT name FROM batch)"),
}


def test_deferred_rows_take_effect_in_the_order_in_which_they_were_given(tmp_path):
    store = open_store(Sqlite(tmp_path, Clock()), None)

    @given(st.lists(st.tuples(st.sampled_from(list(STATEMENTS)), st.sampled_from("ABC"))))
    @example([("insert", "A"), ("delete", "B"), ("insert", "B")])
    def check(steps):
        with store.direct(write=True) as tx:
            tx.run("CREATE TEMP TABLE things (name text PRIMARY KEY)")
            for verb, name in steps:
                tx.defer(STATEMENTS[verb], (name,))
            stored = {name for (name,) in tx.all("SELECT name FROM things")}
        last_steps = {name: verb for verb, name in steps}
        assert stored == {name for name, verb in last_steps.items() if verb == "insert"}

    check()
